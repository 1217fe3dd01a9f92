#include "runtime/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace meshc::runtime {
namespace {

/// Of the steps, before the decay of `wsd`.
constexpr double kStableShare = 0.9;

}  // namespace

double learning_rate(const Schedule& schedule, int64_t step, int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto start = static_cast<double>(schedule.warmup_start);
  const auto warmup = static_cast<double>(schedule.warmup_steps);
  if (now <= start) return 0;
  if (now <= start + warmup) return schedule.rate * ((now - start) / warmup);

  const double peak = std::max(start + warmup, 1.0);
  const auto last = static_cast<double>(schedule.decay_end > 0 ? schedule.decay_end : steps);
  const auto progress_since = [&](double usual) {
    const double first =
        schedule.decay_start > 0 ? static_cast<double>(schedule.decay_start) : usual;
    if (last <= first) return now > first ? 1.0 : 0.0;
    return std::min((now - first) / (last - first), 1.0);
  };
  const auto decayed_to = [&](double share) {
    return std::lerp(schedule.end_rate, schedule.rate, share);
  };
  switch (schedule.kind) {
    case Schedule::Kind::linear:
      return decayed_to(1 - std::max(progress_since(peak), 0.0));
    case Schedule::Kind::wsd:
      return decayed_to(1 - std::max(progress_since(std::max(peak, kStableShare * last)), 0.0));
    case Schedule::Kind::cosine:
      return decayed_to((1 + std::cos(std::numbers::pi * std::max(progress_since(peak), 0.0))) / 2);
    case Schedule::Kind::polynomial:
      // The warm-up hides the start of the decay. If it ends sooner, the curve extends backwards.
      return decayed_to(std::pow(1 - progress_since(1), schedule.power));
    case Schedule::Kind::rsqrt:
      return std::max(schedule.end_rate, schedule.rate * std::sqrt(peak / now));
    case Schedule::Kind::constant:
      break;
  }
  return schedule.rate;
}

}  // namespace meshc::runtime
