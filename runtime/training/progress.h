// The progress line.
#pragma once

#include <cstdint>
#include <cstdio>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// Rewritten in place on a terminal; elsewhere a plain line now and then.
class Progress {
 public:
  Progress(const Program& program, int64_t steps, std::FILE* out);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the line, so that a message can follow.
  ~Progress();

  void report(int64_t step, float loss, double step_seconds);

 private:
  std::FILE* out_;
  bool is_terminal_;
  int64_t steps_;
  const char* unit_ = "examples";
  int64_t units_per_step_ = 1;
  bool has_shown_ = false;
  /// Since the last line.
  int64_t unshown_steps_ = 0;
  double unshown_seconds_ = 0;
};

}  // namespace meshc::runtime
