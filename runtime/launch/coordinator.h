// A thread of rank 0 to which every rank, itself included, keeps a connection. It carries
// `World::exchange`, and when the job must end it tells all ranks why and ends them. It uses no
// back end, because those cannot say who is at fault, and are what hangs.
#pragma once

#include <string>
#include <thread>

#include "runtime/launch/coordinator_address.h"
#include "runtime/launch/timeouts.h"

namespace meshc::runtime {

struct Coordinator {
  CoordinatorAddress address;
  /// It ends after the last exchange.
  std::jthread thread;
};

/// Listens at `ip`, on a port that the system picks, for `size` ranks.
Coordinator start_coordinator(const std::string& ip, int size, Timeouts timeouts);

}  // namespace meshc::runtime
