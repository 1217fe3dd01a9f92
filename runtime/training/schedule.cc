#include "runtime/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace meshc::runtime {

double learning_rate(const Schedule& schedule, int64_t step, int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto start = static_cast<double>(schedule.warmup_start);
  const auto warmup = static_cast<double>(schedule.warmup_steps);
  if (now <= start) return 0;
  if (now <= start + warmup) return schedule.rate * ((now - start) / warmup);

  const double peak = std::max(start + warmup, 1.0);
  const auto progress_since = [&](double first) {
    return now > first ? (now - first) / (static_cast<double>(steps) - first) : 0;
  };
  const auto decayed_to = [&](double share) {
    return std::lerp(schedule.end_rate, schedule.rate, share);
  };
  switch (schedule.kind) {
    case Schedule::Kind::linear:
      return decayed_to(1 - progress_since(peak));
    case Schedule::Kind::cosine:
      return decayed_to((1 + std::cos(std::numbers::pi * progress_since(peak))) / 2);
    case Schedule::Kind::polynomial:
      // The decay runs from the first step, and the warm-up hides its start.
      return decayed_to(std::pow(1 - progress_since(1), schedule.power));
    case Schedule::Kind::rsqrt:
      return std::max(schedule.end_rate, schedule.rate * std::sqrt(peak / now));
    case Schedule::Kind::constant:
      break;
  }
  return schedule.rate;
}

}  // namespace meshc::runtime
