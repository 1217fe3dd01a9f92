// Whether a job must end, and which rank is at fault.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/launch/exit.h"
#include "runtime/launch/timeouts.h"

namespace meshc::runtime {

/// What is known of one rank. Times count from the start of the coordinator.
struct RankStatus {
  enum class State : uint8_t { missing, running, died, failed, lost_peer };
  State state = State::missing;
  std::string host;
  Milliseconds last_heard{}, last_progress{};
  /// Its latest collective or exchange, and whether it is still in it.
  std::string activity;
  bool waiting = false;
  /// When it died or failed, and with what.
  Milliseconds failed_at{};
  int status = kExitFailure;
  std::string message;
};

std::optional<JobFailure> detect_failure(const std::vector<RankStatus>& ranks, Milliseconds now,
                                         Timeouts timeouts);

/// "rank 3" or "ranks 0-2, 7", of numbers in rising order.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace meshc::runtime
