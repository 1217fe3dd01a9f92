// Exchanges of a GPU's data that MPI or Gloo makes, a piece at a time, through pinned host memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/program.h"
#include "runtime/collectives/exchange.h"
#include "runtime/collectives/pieces.h"
#include "runtime/engine/cuda/resources.h"
#include "runtime/engine/cuda/streams.h"

namespace meshc::runtime::cuda {

class HostExchanges {
 public:
  /// For each direction. It holds an element for each member of the largest mesh.
  static constexpr int64_t kPieceBytes = int64_t{8} << 20;

  HostExchanges(const Program& program, Streams& streams)
      : program_(program), streams_(streams), staging_(allocate_pinned(2 * kPieceBytes)) {}

  /// Returns once the result is on its way to the GPU, in the group's stream. `tensors` stand for
  /// the buffers that `exchange` names.
  void run(const Exchange& exchange, std::span<const Transfer> tensors, Collectives& host);

 private:
  const Program& program_;
  Streams& streams_;
  PinnedMemory staging_;
  std::vector<TensorPiece> pieces_;
};

}  // namespace meshc::runtime::cuda
