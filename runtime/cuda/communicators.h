// The NCCL communicators of all GPUs of the process, and the one way to wait for a GPU.
//
// Communicators are non-blocking, so that no thread is ever stuck inside NCCL and any thread may
// abort them. A failed peer shows only as work that never ends, so every wait is a poll.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <shared_mutex>
#include <vector>

#include "runtime/cuda/status.h"
#include "runtime/program.h"

namespace meshc::runtime::cuda {

class Communicators {
 public:
  explicit Communicators(std::chrono::milliseconds deadline) : deadline_(deadline) {}
  Communicators(const Communicators&) = delete;
  Communicators& operator=(const Communicators&) = delete;
  ~Communicators() { abort(); }

  /// Gives each GPU one communicator for each of the program's groups.
  void connect(const Program& program);

  /// Makes `calls` as one NCCL group, and returns once they are in their stream.
  void issue(int rank, int group, const std::function<void(ncclComm_t)>& calls);

  /// Returns once `done` does. Throws on an error of NCCL's, at the deadline, or after `abort`.
  void wait(int rank, const std::function<bool()>& done);

  /// From any thread: ends every collective that is running or queued.
  void abort();

 private:
  void connect_group(const Program& program, size_t group);
  void wait_for_nccl(int rank);
  /// Whether NCCL has finished the calls that `rank` made. Throws if one has failed.
  bool settled(int rank);
  std::shared_lock<std::shared_mutex> enter();

  std::chrono::milliseconds deadline_;
  /// Shared by threads inside NCCL; `abort` needs them all outside.
  std::shared_mutex inside_;
  std::atomic<bool> aborted_ = false;
  std::vector<std::vector<ncclComm_t>> by_rank_;
};

}  // namespace meshc::runtime::cuda
