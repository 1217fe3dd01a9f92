// How --timeout is spent.
#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>

namespace meshc::runtime {

using Milliseconds = std::chrono::milliseconds;

/// Less than a launcher takes to end the others once a rank has died.
inline constexpr Milliseconds kGraceAfterDeath(40);

struct Timeouts {
  Milliseconds timeout;

  /// How long a rank may be missing, silent or idle. The rest is left for the job to end in.
  Milliseconds stall_limit() const { return timeout * 3 / 4; }
  /// Between heartbeats.
  Milliseconds heartbeat_interval() const { return std::min(timeout / 20, Milliseconds(1000)); }
  /// For the reports that follow a rank's failure.
  Milliseconds grace_period() const { return std::min(timeout / 10, Milliseconds(500)); }
  /// "(--timeout is 1.5 s)"
  std::string describe() const;
};

/// A clock that all but stands still while its own process does, so that a job that is suspended
/// and resumed as a whole blames nobody.
class SuspendAwareClock {
 public:
  /// It must be read at least once an `interval`.
  explicit SuspendAwareClock(Milliseconds interval) : longest_gap_(interval * 3) {}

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
