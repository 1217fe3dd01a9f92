#include "runtime/cuda/communicators.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <thread>

#include "runtime/device.h"
#include "runtime/mesh.h"

namespace meshc::runtime::cuda {
namespace {

/// A wait spins this long, which covers NCCL's enqueueing, and then sleeps as long between polls.
constexpr std::chrono::microseconds kPollInterval(100);

/// The group is closed even if `calls` throws, or the abort that follows would be held in it.
void in_nccl_group(const char* action, const std::function<void()>& calls) {
  check(ncclGroupStart(), action);
  try {
    calls();
  } catch (...) {
    ncclGroupEnd();
    throw;
  }
  check(ncclGroupEnd(), action);
}

}  // namespace

void Communicators::connect(const Program& program) {
  const int ranks = device_count(program.mesh);
  by_rank_.assign(ranks, std::vector<ncclComm_t>(program.groups.size()));
  for (size_t group = 0; group < program.groups.size(); ++group) {
    connect_group(program, group);
    for (int rank = 0; rank < ranks; ++rank) wait_for_nccl(rank);
  }
}

void Communicators::connect_group(const Program& program, size_t group) {
  constexpr const char* kConnecting = "connect the GPUs";
  const Axes& axes = program.groups[group];
  const int ranks = device_count(program.mesh);
  const auto lock = enter();
  std::map<int, ncclUniqueId> id_by_leader;
  for (int rank = 0; rank < ranks; ++rank) {
    if (group_index(program.mesh, axes, rank) != 0) continue;
    check(ncclGetUniqueId(&id_by_leader[rank]), kConnecting);
  }
  in_nccl_group(kConnecting, [&] {
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector<int> members = group_members(program.mesh, axes, rank);
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      check(cudaSetDevice(rank), "select a GPU");
      check(ncclCommInitRankConfig(&by_rank_[rank][group], static_cast<int>(members.size()),
                                   id_by_leader.at(members.front()),
                                   group_index(program.mesh, axes, rank), &config),
            kConnecting);
    }
  });
}

void Communicators::issue(int rank, int group, const std::function<void(ncclComm_t)>& calls) {
  {
    const auto lock = enter();
    in_nccl_group("start a collective", [&] { calls(by_rank_[rank][group]); });
  }
  wait_for_nccl(rank);
}

void Communicators::wait(int rank, const std::function<bool()>& done) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    // In this order, because an aborted collective leaves its stream done and its result wrong.
    const bool finished = done();
    if (settled(rank) && finished) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > deadline_) {
      throw Error(fmt::format(
          "GPU {} did not finish its work within {:g} s, so it or a peer is stuck; check "
          "nvidia-smi, and run with NCCL_DEBUG=WARN",
          rank, std::chrono::duration<double>(deadline_).count()));
    }
    if (waited < kPollInterval) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kPollInterval);
    }
  }
}

void Communicators::abort() {
  if (aborted_.exchange(true)) return;
  const std::unique_lock lock(inside_);
  if (by_rank_.empty() || by_rank_.front().empty()) return;
  // As one group, since a communicator's abort waits for kernels that may be queued behind
  // another's.
  ncclGroupStart();
  for (const std::vector<ncclComm_t>& communicators : by_rank_) {
    for (ncclComm_t communicator : communicators) {
      if (communicator != nullptr) ncclCommAbort(communicator);
    }
  }
  ncclGroupEnd();
}

void Communicators::wait_for_nccl(int rank) {
  wait(rank, [] { return true; });
}

bool Communicators::settled(int rank) {
  const auto lock = enter();
  bool settled = true;
  for (ncclComm_t communicator : by_rank_[rank]) {
    if (communicator == nullptr) continue;
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator, &state), "report its state");
    check(state, "communicate between the GPUs");
    settled = settled && state == ncclSuccess;
  }
  return settled;
}

std::shared_lock<std::shared_mutex> Communicators::enter() {
  std::shared_lock lock(inside_);
  if (aborted_) throw Error("stopped because another device failed");
  return lock;
}

}  // namespace meshc::runtime::cuda
