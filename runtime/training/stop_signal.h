// SIGTERM and SIGUSR1 ask a job to save and stop. They may reach one process or all, at any time.
#pragma once

#include <chrono>
#include <cstdint>

#include "runtime/base/world.h"

namespace meshc::runtime {

/// For the rest of the process's life, so that neither an early nor a late one kills it.
void catch_stop_signals();

class StopSignal {
 public:
  explicit StopSignal(World& world) : world_(&world) {}

  /// Whether to stop after `step`. All processes call it, and get the same answer. They talk only
  /// now and then, at steps that process 0 announces ahead, or when told to.
  bool is_agreed(int64_t step, bool must_talk);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t steps_until_next_talk(int64_t step) const;

  World* world_;
  int64_t last_talk_step_ = 0, next_talk_step_ = 0;
  Clock::time_point last_talk_end_;
  Clock::duration last_talk_duration_{};
};

}  // namespace meshc::runtime
