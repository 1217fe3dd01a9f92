#include "tests/emulator/launch_order.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "tests/emulator/machine.h"
#include "tests/emulator/order.h"
#include "tests/emulator/transfers.h"

namespace meshc::emulator {
namespace {

struct Turn {
  std::shared_ptr<KernelLaunch> launch;
  std::vector<std::shared_ptr<Meeting>> meetings;

  bool is_over() const {
    const auto is_complete = [](const std::shared_ptr<Meeting>& meeting) {
      return meeting->launches.size() == meeting->expected &&
             std::ranges::all_of(meeting->launches, &KernelLaunch::has_turn);
    };
    return launch->communicator->ended || std::ranges::all_of(meetings, is_complete);
  }
};

/// By GPU, the launches that would not have ended if it ran them one at a time.
std::map<int, std::deque<Turn>> turns;

void take_turns() {
  for (bool advanced = true; std::exchange(advanced, false);) {
    for (auto& [gpu, queue] : turns) {
      while (!queue.empty()) {
        if (!std::exchange(queue.front().launch->has_turn, true)) advanced = true;
        if (!queue.front().is_over()) break;
        queue.pop_front();
      }
    }
  }
}

void reject_cycle_of_turns(int gpu, std::vector<int>& path, std::set<int>& visited) {
  if (auto first = std::ranges::find(path, gpu); first != path.end()) {
    std::string message =
        "the GPUs' calls have no common order, and can deadlock; each of these waits for the next:";
    for (; first != path.end(); ++first) {
      message += "\n  " + turns[*first].front().launch->name + " on GPU " + std::to_string(*first);
    }
    fault(message);
  }
  if (!visited.insert(gpu).second) return;
  path.push_back(gpu);
  for (const std::shared_ptr<Meeting>& meeting : turns[gpu].front().meetings) {
    for (const std::shared_ptr<KernelLaunch>& peer : meeting->launches) {
      if (!peer->has_turn) reject_cycle_of_turns(peer->communicator->gpu, path, visited);
    }
  }
  path.pop_back();
}

}  // namespace

std::shared_ptr<const KernelLaunch> order_launch(const std::shared_ptr<KernelLaunch>& launch,
                                                 std::vector<std::shared_ptr<Meeting>> meetings) {
  for (const std::shared_ptr<Meeting>& meeting : meetings) meeting->launches.push_back(launch);
  turns[launch->communicator->gpu].push_back({launch, std::move(meetings)});
  take_turns();
  std::vector<int> path;
  std::set<int> visited;
  // A GPU holds up another only by a launch that lies behind its first.
  for (const auto& [gpu, queue] : turns) {
    if (queue.size() > 1) reject_cycle_of_turns(gpu, path, visited);
  }
  static std::map<int, std::shared_ptr<const KernelLaunch>> latest_by_gpu;
  return std::exchange(latest_by_gpu[launch->communicator->gpu], launch);
}

void require_order(ncclComm_t communicator) {
  static std::map<int, Access> latest_by_gpu;
  const bool implicit = communicator->implicit_order;
  Access& latest = implicit ? communicator->latest : latest_by_gpu[actor.gpu];
  require(actor.follows(latest),
          implicit ? "one communicator on two streams at once is not emulated"
                   : "nothing orders two collectives on one GPU, which can deadlock without "
                     "NCCL_LAUNCH_ORDER_IMPLICIT");
  latest = actor.access(0);
}

}  // namespace meshc::emulator
