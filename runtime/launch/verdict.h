// Whether a job must end, and which rank is at fault.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/launch/ending.h"
#include "runtime/launch/timing.h"

namespace meshc::runtime {

/// What is known of one rank. Times count from the start of the referee.
struct Standing {
  enum class State : uint8_t { missing, running, died, failed, lost_peer };
  State state = State::missing;
  std::string host;
  Milliseconds heard{}, advanced{};
  /// Its latest collective or exchange, and whether it is still in it.
  std::string activity;
  bool waiting = false;
  /// When it died or failed, and with what.
  Milliseconds ended{};
  int status = kFault;
  std::string message;
};

struct Verdict {
  int status;
  std::string message;
};

std::optional<Verdict> judge(const std::vector<Standing>& ranks, Milliseconds now, Timing timing);

/// "rank 3" or "ranks 0-2, 7", of numbers in rising order.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace meshc::runtime
