// How the ranks find each other.
#pragma once

#include <memory>
#include <string>

#include "runtime/launch/launcher.h"
#include "runtime/launch/lifeline.h"
#include "runtime/launch/referee.h"

namespace meshc::runtime {

struct Contacts {
  std::unique_ptr<Referee> referee;  ///< On rank 0.
  std::unique_ptr<Lifeline> lifeline;
};

/// "rank 3 on node1"
std::string name_own_rank(int rank);

/// Returns once all ranks have met, over MPI or else through a folder in `place`. If they do not,
/// it tells the user and ends the process.
Contacts meet(const Launcher& launcher, bool over_mpi, const std::string& place, Timing timing);

}  // namespace meshc::runtime
