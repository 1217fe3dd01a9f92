#include "runtime/engine/cuda/communicators.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <string>
#include <utility>

#include "runtime/base/mesh.h"
#include "runtime/base/messages.h"

namespace meshc::runtime::cuda {
namespace {

/// A wait spins this long, which covers NCCL's enqueueing, and then sleeps as long between polls.
constexpr std::chrono::microseconds kPollInterval(100);
constexpr const char* kConnecting = "connect the GPUs";

/// The group is closed even if `calls` throws, or the abort that follows would be held in it.
template <class Calls>
void in_nccl_group(const char* action, const Calls& calls) {
  check(nccl().GroupStart(), action);
  try {
    calls();
  } catch (...) {
    nccl().GroupEnd();
    throw;
  }
  check(nccl().GroupEnd(), action);
}

/// Tells the world what this process waits for.
class Waiting {
 public:
  Waiting(World& world, std::string_view what) : world_(world) { world_.begin_wait(what); }
  ~Waiting() { world_.end_wait(); }

 private:
  World& world_;
};

}  // namespace

bool on_host(const World& world, const Axes& group) {
  const Backend backend = world.backend(group);
  return backend == Backend::mpi || backend == Backend::gloo;
}

Communicators::Communicators(std::vector<Placement> placements, const RunSettings& settings)
    : placements_(std::move(placements)),
      world_(settings.world),
      deadline_(settings.timeout_seconds),
      on_stuck_(settings.on_stuck) {}

Communicators::~Communicators() { abort(); }

void Communicators::connect(const Program& program) {
  for (const Placement placement : placements_)
    by_rank_[placement.rank].resize(program.groups.size());
  for (size_t group = 0; group < program.groups.size(); ++group) {
    if (on_host(*world_, program.groups[group])) continue;
    uses_nccl_ = true;
    connect_group(program, group);
    for (const Placement placement : placements_) wait_for_nccl(placement.rank, "NCCL's start-up");
  }
}

void Communicators::connect_group(const Program& program, size_t group) {
  const Axes& axes = program.groups[group];
  const std::map<int, ncclUniqueId> ids = share_ids(program, axes);
  const auto lock = enter();
  in_nccl_group(kConnecting, [&] {
    for (const auto [rank, gpu] : placements_) {
      const std::vector<int> members = group_members(program.mesh, axes, rank);
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      check(cudaSetDevice(gpu), "select a GPU");
      check(nccl().CommInitRankConfig(&by_rank_[rank][group], static_cast<int>(members.size()),
                                      ids.at(members.front()),
                                      group_index(program.mesh, axes, rank), &config),
            kConnecting);
    }
  });
}

std::map<int, ncclUniqueId> Communicators::share_ids(const Program& program, const Axes& axes) {
  std::map<int, ncclUniqueId> ids;
  for (const Placement placement : placements_) {
    if (group_index(program.mesh, axes, placement.rank) != 0) continue;
    check(nccl().GetUniqueId(&ids[placement.rank]), kConnecting);
  }
  if (world_->processes() == 1) return ids;
  std::string_view own;
  for (const auto& [rank, id] : ids) own = {id.internal, sizeof(id)};
  for (int rank = 0; const std::string& id : world_->exchange("NCCL's start-up", own)) {
    if (!id.empty()) id.copy(ids[rank].internal, sizeof(ncclUniqueId));
    ++rank;
  }
  return ids;
}

void Communicators::issue(int rank, int group, std::string_view what,
                          const std::function<void(ncclComm_t)>& calls) {
  {
    const auto lock = enter();
    in_nccl_group("start a collective", [&] { calls(by_rank_.at(rank)[group]); });
  }
  wait_for_nccl(rank, what);
}

void Communicators::wait(int rank, std::string_view what, const std::function<bool()>& done) {
  const auto start = std::chrono::steady_clock::now();
  const Waiting waiting(*world_, what);
  while (true) {
    // In this order, because an aborted collective leaves its stream done and its result wrong.
    const bool finished = done();
    if (settled(rank) && finished) return world_->report_progress();
    const auto waited = std::chrono::steady_clock::now() - start;
    if (world_->processes() == 1 && waited > deadline_) {
      fail(
          "device {} waited {:g} s for {}, so its GPU or a peer is stuck; check nvidia-smi, run "
          "with NCCL_DEBUG=WARN, or raise --timeout",
          rank, deadline_.count(), what);
    }
    if (waited < kPollInterval) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kPollInterval);
    }
  }
}

void Communicators::barrier(int rank, std::string_view what) {
  const size_t everyone = ((arrivals_++ / placements_.size()) + 1) * placements_.size();
  wait(rank, what, [&] { return arrivals_ >= everyone; });
}

void Communicators::close() {
  if (!uses_nccl_) return;
  {
    const auto lock = enter();
    check(apply_to_all(&Nccl::CommFinalize), "shut down");
  }
  for (const auto& [rank, communicators] : by_rank_) wait_for_nccl(rank, "NCCL's shutdown");
  end(&Nccl::CommDestroy);
}

void Communicators::abort() { end(&Nccl::CommAbort); }

void Communicators::end(Function function) {
  if (ended_.exchange(true) || !uses_nccl_) return;
  ending_ = std::jthread([this, function] {
    const auto ended = std::async(std::launch::async, [&] {
      // Whoever was inside NCCL has left once this is locked, and nobody enters again.
      {
        const std::unique_lock lock(inside_);
      }
      // NCCL returns to the thread's GPU, which by default may be another process's.
      cudaSetDevice(placements_.front().gpu);
      apply_to_all(function);
    });
    if (ended.wait_for(deadline_) == std::future_status::ready) return;
    if (on_stuck_ != nullptr) on_stuck_("NCCL did not shut down in time; check nvidia-smi");
  });
}

/// One at a time, an abort would wait for kernels that are queued behind another communicator's.
ncclResult_t Communicators::apply_to_all(Function function) {
  nccl().GroupStart();
  for (const auto& [rank, communicators] : by_rank_) {
    for (ncclComm_t communicator : communicators) {
      if (communicator != nullptr) (nccl().*function)(communicator);
    }
  }
  return nccl().GroupEnd();
}

void Communicators::wait_for_nccl(int rank, std::string_view what) {
  wait(rank, what, [] { return true; });
}

bool Communicators::settled(int rank) {
  const auto lock = enter();
  bool settled = true;
  for (ncclComm_t communicator : by_rank_.at(rank)) {
    if (communicator == nullptr) continue;
    ncclResult_t state = ncclSuccess;
    check(nccl().CommGetAsyncError(communicator, &state), "report its state");
    check(state, "communicate between the GPUs");
    settled = settled && state == ncclSuccess;
  }
  return settled;
}

std::shared_lock<std::shared_mutex> Communicators::enter() {
  std::shared_lock lock(inside_);
  if (ended_) throw Error("stopped because another device failed");
  return lock;
}

}  // namespace meshc::runtime::cuda
