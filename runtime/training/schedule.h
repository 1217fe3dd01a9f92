// The learning rate of each step.
#pragma once

#include <array>
#include <cstdint>

namespace meshc::runtime {

struct Schedule {
  enum class Kind : uint8_t { constant, linear, cosine, polynomial, rsqrt, wsd };

  Kind kind = Kind::constant;
  double rate = 1e-3;
  double end_rate = 0;
  double power = 1;  ///< Of the polynomial.
  int64_t warmup_steps = 0;
  int64_t warmup_start = 0;
  /// The steps at which a decay has the full rate and the end rate; 0 leaves each to the schedule.
  int64_t decay_start = 0, decay_end = 0;
};

/// In the order of `Schedule::Kind`.
inline constexpr std::array kScheduleNames{"constant",   "linear", "cosine",
                                           "polynomial", "rsqrt",  "wsd"};

/// `step` runs from 1 to `steps`.
double learning_rate(const Schedule& schedule, int64_t step, int64_t steps);

}  // namespace meshc::runtime
