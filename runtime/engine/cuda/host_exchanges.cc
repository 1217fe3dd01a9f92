#include "runtime/engine/cuda/host_exchanges.h"

#include <algorithm>

#include "runtime/base/mesh.h"
#include "runtime/base/types.h"

namespace meshc::runtime::cuda {

/// The pieces of a round lie side by side in each block, so the host exchanges them as one tensor.
void HostExchanges::run(const Exchange& exchange, std::span<const Transfer> tensors,
                        Collectives& host) {
  const int members = group_size(program_.mesh, program_.groups[exchange.group]);
  const auto blocks = [&](bool has_blocks, Exchange::Kind without) {
    if (exchange.kind == without) return 0;
    return has_blocks ? members : 1;
  };
  const int in_blocks = blocks(exchange.reads_blocks(), Exchange::Kind::recv);
  const int out_blocks = blocks(exchange.writes_blocks(), Exchange::Kind::send);
  const int64_t element = size_of(exchange.type);
  const int64_t most = kPieceBytes / std::max(in_blocks, out_blocks) / element * element;
  cudaStream_t stream = streams_.exchange(exchange.group);
  std::byte* sent = staging_.get();
  std::byte* received = sent + kPieceBytes;
  Exchange staged = exchange;
  staged.in = sent;
  staged.out = received;
  staged.summands = {};
  staged.transfers = {};
  for_each_round(tensors, exchange.type, most, pieces_, [&](int64_t bytes) {
    std::byte* next = sent;
    for (int block = 0; block < in_blocks; ++block) {
      for (const TensorPiece& piece : pieces_) {
        check(cudaMemcpyAsync(next, piece.in(block), piece.bytes, cudaMemcpyDeviceToHost, stream),
              "copy from a GPU");
        next += piece.bytes;
      }
    }
    // This also waits until the last round has left `received`.
    streams_.drain(stream);
    staged.count = bytes / element;
    staged.start_on(host);
    host.wait();
    next = received;
    for (int block = 0; block < out_blocks; ++block) {
      for (const TensorPiece& piece : pieces_) {
        check(cudaMemcpyAsync(piece.out(block), next, piece.bytes, cudaMemcpyHostToDevice, stream),
              "copy to a GPU");
        next += piece.bytes;
      }
    }
  });
}

}  // namespace meshc::runtime::cuda
