// Matches the NCCL calls of different ranks and moves their data. A call ends only once all its
// peers have started theirs, so nothing is buffered; yet it orders no memory between GPUs. A rank
// in another process tells in a message that it has started, and sends its data along.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tests/emulator/order.h"

namespace meshc::emulator {

struct Transfer;

/// From one rank to another, or from -1 to -1 for collectives.
using Route = std::pair<int, int>;

/// What the ranks of a communicator share.
struct Clique {
  std::string name;
  int size;
  /// Of this process.
  std::set<int> ranks, gpus;
  /// Transfers that some party has yet to issue, by their route and their number on it.
  std::map<std::pair<Route, uint64_t>, std::shared_ptr<Transfer>> unmatched;
};

enum class CallKind : uint8_t { all_reduce, all_gather, reduce_scatter, send, receive };

struct Call {
  CallKind kind;
  const void* in;
  void* out;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;
  bool captured = false;
};

/// Queues one group of calls, which advance together.
void enqueue_calls(ncclComm_t communicator, const std::vector<Call>& calls, cudaStream_t stream);

/// Never shrinks, so that use after an abort is recognized.
std::deque<ncclComm>& communicators();
/// Whether a live communicator has been given a call.
bool collectives_in_use();
/// What the live communicators of a GPU would take of its memory.
int64_t communicator_bytes(int gpu);
/// Whether a stream holds a call that has not ended.
bool transfers_pending();

}  // namespace meshc::emulator

/// The type behind ncclComm_t.
struct ncclComm {
  std::shared_ptr<meshc::emulator::Clique> clique;
  int rank, gpu;
  /// NCCL_LAUNCH_ORDER_IMPLICIT, as it was when this was made.
  bool implicit_order;
  /// Stands for its latest kernel.
  meshc::emulator::Access latest{};
  bool initialized = false, used = false, finalized = false, ended = false;
  /// Null until it has greeted the ranks of other processes; then those that have yet to answer.
  std::optional<std::set<int>> unheard;
  /// The ranks that it has sent to or received from.
  std::set<int> peers;
  /// Each graph that has captured one of its calls shares this.
  std::shared_ptr<bool> in_graphs = std::make_shared<bool>();
  /// What a call that returned ncclInProgress has still to do.
  std::function<void()> deferred;
  /// Calls so far: on each route, as sender or collective (false) and as receiver (true).
  std::map<std::pair<meshc::emulator::Route, bool>, uint64_t> issued;
};
