// The collectives as rounds of messages. docs/guides/clusters.md says why MPI's and Gloo's own are
// not used.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/world.h"
#include "runtime/collectives/exchange.h"
#include "runtime/collectives/link.h"
#include "runtime/collectives/pieces.h"

namespace meshc::runtime {

/// One of `Program::groups`, as one of its members sees it. Empty if NCCL carries it.
struct LinkedGroup {
  Link* link;
  std::vector<int> ranks;
  int self;
};

class Exchanger {
 public:
  /// Reports each round to `world` as progress.
  Exchanger(World& world, std::vector<LinkedGroup> groups);

  /// Returns when the call is complete. `tensors` stand for the buffers that `call` names.
  void run(const Exchange& call, std::span<const Transfer> tensors);

  /// From any thread: whether the device is waiting.
  void set_urgent(bool urgent) { urgent_ = urgent; }

 private:
  void all_reduce(const std::byte* in, std::byte* out, int64_t bytes);
  void reduce_in_stages(int stride, const std::byte* in, std::byte* out, int64_t bytes);
  void sum_bucket(std::span<const Transfer> bucket);
  /// One round of an all-gather, a reduce-scatter or an all-to-all: `bytes` to each other member.
  void trade_pieces(int64_t bytes);
  void sum_received(int64_t stretch_bytes);
  void unpack_received(std::span<const TensorPiece> pieces, int64_t stretch_bytes);
  void permute(const std::byte* in, std::byte* out, int64_t bytes);
  /// Sends `in` and receives `out`, unless it is null.
  void pass(const std::byte* in, std::byte* out, int64_t bytes);

  void send(int member, const std::byte* data, int64_t bytes);
  void receive(int member, std::byte* data, int64_t bytes);
  void finish_round();
  int members() const { return static_cast<int>(group_->ranks.size()); }

  World& world_;
  std::vector<LinkedGroup> groups_;
  std::atomic<bool> urgent_ = false;
  std::vector<std::byte> received_, packed_;
  std::vector<const std::byte*> terms_;
  std::vector<TensorPiece> pieces_;
  /// Of the call that is running.
  Exchange call_{};
  const LinkedGroup* group_ = nullptr;
};

}  // namespace meshc::runtime
