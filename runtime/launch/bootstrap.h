// How the ranks find each other.
#pragma once

#include <memory>
#include <string>

#include "runtime/launch/coordinator.h"
#include "runtime/launch/heartbeat_client.h"
#include "runtime/launch/launcher.h"

namespace meshc::runtime {

/// What carries heartbeats and `World::exchange`, whatever the back end.
struct ControlPlane {
  Coordinator coordinator;  ///< It runs only on rank 0.
  std::unique_ptr<HeartbeatClient> client;
};

/// "rank 3 on node1"
std::string name_own_rank(int rank);

/// Returns once all ranks have met, over MPI or else through a folder in `place`. If they do not,
/// it tells the user and ends the process.
ControlPlane bootstrap(const Launcher& launcher, bool over_mpi, const std::string& place,
                       Timeouts timeouts);

}  // namespace meshc::runtime
