// The event file of --tensorboard.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "runtime/base/files/log_file.h"
#include "runtime/training/stepper.h"

namespace meshc::runtime {

class TensorBoard {
 public:
  /// With an empty folder, nothing is written.
  explicit TensorBoard(std::string folder) : folder_(std::move(folder)) {}

  /// Starts a new file, whose reader drops what earlier files have for the steps after `step`.
  void start_after(int64_t step);
  void append(const StepResult& result) const;
  void append(int64_t step, const Scores& scores) const;

 private:
  void write_event(int64_t step, const std::string& fields) const;

  std::string folder_;
  std::optional<LogFile> file_;
};

}  // namespace meshc::runtime
