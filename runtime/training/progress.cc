#include "runtime/training/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cmath>

#include "runtime/data/sources/source.h"

namespace meshc::runtime {
namespace {

constexpr double kSecondsBetweenRewrites = 0.25;
constexpr double kSecondsBetweenLines = 5;

}  // namespace

Progress::Progress(const Program& program, int64_t steps, std::FILE* out)
    : out_(out), is_terminal_(isatty(fileno(out)) != 0), steps_(steps) {
  int64_t tokens = 0;
  for (const Input& input : function_named(program, kStepFunction).inputs) {
    units_per_step_ = std::max(units_per_step_, examples_of(input));
    if (input.type == Type::i32) tokens = std::max(tokens, whole_elements(input.shape));
  }
  // An image's label is no token.
  if (tokens > units_per_step_) {
    unit_ = "tokens";
    units_per_step_ = tokens;
  }
}

Progress::~Progress() {
  if (is_terminal_ && has_shown_) std::fputc('\n', out_);
}

void Progress::report(int64_t step, float loss, double step_seconds) {
  ++unshown_steps_;
  unshown_seconds_ += step_seconds;
  const double interval = is_terminal_ ? kSecondsBetweenRewrites : kSecondsBetweenLines;
  if (has_shown_ && step < steps_ && unshown_seconds_ < interval) return;

  const double pace = unshown_seconds_ / static_cast<double>(unshown_steps_);
  const double left = std::round(pace * static_cast<double>(steps_ - step));
  // With the cursor at the start of the line, metrics on the same terminal write over it.
  std::fprintf(out_,
               "step %" PRId64 "/%" PRId64 "  loss %.4f  %.0f %s/s  %.0f:%02.0f:%02.0f left%s",
               step, steps_, loss, static_cast<double>(units_per_step_) / pace, unit_,
               std::floor(left / 3600), std::floor(std::fmod(left, 3600) / 60), std::fmod(left, 60),
               is_terminal_ ? "\x1b[K\r" : "\n");
  has_shown_ = true;
  unshown_steps_ = 0;
  unshown_seconds_ = 0;
}

}  // namespace meshc::runtime
