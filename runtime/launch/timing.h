// How --timeout is spent.
#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>

namespace meshc::runtime {

using Milliseconds = std::chrono::milliseconds;

/// Less than a launcher takes to end the others once a rank has died.
inline constexpr Milliseconds kMoment(40);

struct Timing {
  Milliseconds timeout;

  /// How long a rank may be missing, silent or idle. The rest is left for the job to end in.
  Milliseconds patience() const { return timeout * 3 / 4; }
  /// Between signs of life.
  Milliseconds tick() const { return std::min(timeout / 20, Milliseconds(1000)); }
  /// For the reports that follow the first sign of trouble, or for another rank to tell the user.
  Milliseconds grace() const { return std::min(timeout / 10, Milliseconds(500)); }
  /// "(--timeout is 1.5 s)"
  std::string remark() const;
};

/// A clock that all but stands still while its own process does, so that a job that is suspended
/// and resumed as a whole blames nobody.
class WakingClock {
 public:
  /// It must be read at least once a `tick`.
  explicit WakingClock(Milliseconds tick) : longest_gap_(tick * 3) {}

  Milliseconds now() {
    const auto reading = std::chrono::steady_clock::now();
    awake_ += std::min<std::chrono::nanoseconds>(reading - last_reading_, longest_gap_);
    last_reading_ = reading;
    return duration_cast<Milliseconds>(awake_);
  }

 private:
  Milliseconds longest_gap_;
  std::chrono::nanoseconds awake_{};
  std::chrono::steady_clock::time_point last_reading_ = std::chrono::steady_clock::now();
};

/// Returns false at once if a stop is requested.
bool sleep_unless_stopped(const std::stop_token& stop, Milliseconds time);

}  // namespace meshc::runtime
