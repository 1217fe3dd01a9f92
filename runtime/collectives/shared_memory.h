// Collectives among the threads of one process, which read and write each other's buffers.
#pragma once

#include <memory>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

struct GroupState;

/// Reductions combine the members in the order of their indices, so a run repeats bit for bit.
class SharedMemory {
 public:
  /// `may_spin`: every device has a core to itself, so a waiter polls briefly before it sleeps.
  SharedMemory(const Program& program, bool may_spin);
  ~SharedMemory();

  /// The result must not outlive this object.
  std::unique_ptr<Collectives> connect(int rank);

  /// From any thread: calls that wait for a peer, now or later, throw `Error`. An exchange that all
  /// members have entered still completes, so no peer touches the buffers of a call that has
  /// thrown.
  void abort();

 private:
  class Connection;
  struct Membership {
    GroupState* state;
    int index;
  };

  std::vector<std::unique_ptr<GroupState>> groups_;
  std::vector<std::vector<Membership>> memberships_;  ///< By rank, then group.
};

}  // namespace meshc::runtime
