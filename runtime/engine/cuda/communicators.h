// The NCCL communicators of all GPUs of the process, and the one way to wait for a GPU.
//
// Communicators are non-blocking, so that no thread is ever stuck inside NCCL and any thread may
// abort them. A failed peer shows only as work that never ends, so every wait is a poll.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <shared_mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/engine/cuda/nccl_library.h"
#include "runtime/engine/cuda/placement.h"
#include "runtime/engine/cuda/status.h"
#include "runtime/engine/device/device.h"

namespace meshc::runtime::cuda {

/// Whether a group's exchanges go through the host, to MPI or Gloo, and not to NCCL.
bool on_host(const World& world, const Axes& group);

class Communicators {
 public:
  Communicators(std::vector<Placement> placements, const RunSettings& settings);
  Communicators(const Communicators&) = delete;
  Communicators& operator=(const Communicators&) = delete;
  /// Waits for NCCL to let go, which it does only once every graph that it is part of is destroyed.
  ~Communicators();

  /// Gives each GPU one communicator for each of the program's groups that uses NCCL.
  void connect(const Program& program);
  /// Otherwise NCCL is never loaded.
  bool uses_nccl() const { return uses_nccl_; }

  /// Makes `calls` as one NCCL group, and returns once they are in their stream.
  void issue(int rank, int group, std::string_view what,
             const std::function<void(ncclComm_t)>& calls);

  /// Returns once `done` does. Throws on an error of NCCL's, after `abort`, and in a lone process
  /// at the deadline. `what` completes "waiting for ...".
  void wait(int rank, std::string_view what, const std::function<bool()>& done);

  /// A barrier for the threads of this process's devices.
  void barrier(int rank, std::string_view what);

  /// From now on waits have a deadline of their own, and the world may be gone.
  void leave_world() { world_ = &alone(); }

  /// Ends the communicators in order. Their work must be done.
  void close();

  /// From any thread: ends every collective that is running or queued.
  void abort();

 private:
  using Function = ncclResult_t (*Nccl::*)(ncclComm_t);

  void connect_group(const Program& program, size_t group);
  /// The id of each of a group's communicators, by the rank of its first member.
  std::map<int, ncclUniqueId> share_ids(const Program& program, const Axes& axes);
  void wait_for_nccl(int rank, std::string_view what);
  /// Whether NCCL has finished the calls that `rank` made. Throws if one has failed.
  bool settled(int rank);
  std::shared_lock<std::shared_mutex> enter();
  /// Calls `function` on each communicator, as one NCCL group.
  ncclResult_t apply_to_all(Function function);
  /// Calls `function` on each communicator in the background, since it may never return.
  void end(Function function);

  std::vector<Placement> placements_;
  World* world_;
  std::chrono::duration<double> deadline_;
  decltype(RunSettings::on_stuck) on_stuck_;
  /// Shared by threads inside NCCL; `end` needs them all outside.
  std::shared_mutex inside_;
  bool uses_nccl_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<size_t> arrivals_ = 0;
  /// Null for a group on the host.
  std::map<int, std::vector<ncclComm_t>> by_rank_;
  std::jthread ending_;
};

}  // namespace meshc::runtime::cuda
