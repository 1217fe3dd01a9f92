// The file of --metrics.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "runtime/base/files/log_file.h"
#include "runtime/training/stepper.h"

namespace meshc::runtime {

class Metrics {
 public:
  /// With an empty path, nothing is written.
  Metrics(std::string path, bool shows_loss_scale)
      : path_(std::move(path)), shows_loss_scale_(shows_loss_scale) {}

  /// Cuts the file at the first line of a later step, or at a torn last line. Without this call,
  /// the first `append` empties the file.
  void resume_after(int64_t step);
  void append(const StepResult& result);
  /// Does nothing if the job has resumed after this very line.
  void append(int64_t step, const Scores& scores);
  /// Brings the lines to disk, so that they outlive a crash if a checkpoint does.
  void sync() const;

 private:
  std::string path_;
  bool shows_loss_scale_;
  std::optional<LogFile> file_;
  std::string last_kept_line_;
};

/// The line of an evaluation, for a reader.
std::string describe(int64_t step, const Scores& scores);

}  // namespace meshc::runtime
