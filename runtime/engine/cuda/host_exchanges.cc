#include "runtime/engine/cuda/host_exchanges.h"

#include <algorithm>

#include "runtime/base/mesh.h"
#include "runtime/base/types.h"

namespace meshc::runtime::cuda {

/// A buffer is absent, one block of `count` elements or one for each member, and a piece is the
/// same stretch of every block.
void HostExchanges::run(const Exchange& exchange, Collectives& host) {
  const int members = group_size(program_.mesh, program_.groups[exchange.group]);
  const auto blocks = [&](bool has_blocks, Exchange::Kind without) {
    if (exchange.kind == without) return 0;
    return has_blocks ? members : 1;
  };
  const int in_blocks = blocks(exchange.reads_blocks(), Exchange::Kind::recv);
  const int out_blocks = blocks(exchange.writes_blocks(), Exchange::Kind::send);
  const int64_t element = size_of(exchange.type), block = exchange.count * element;
  const int64_t most = kPieceBytes / std::max(in_blocks, out_blocks) / element * element;
  const auto* in = static_cast<const std::byte*>(exchange.in);
  auto* out = static_cast<std::byte*>(exchange.out);
  std::byte* sent = staging_.get();
  std::byte* received = sent + kPieceBytes;
  Exchange staged = exchange;
  staged.in = sent;
  staged.out = received;
  for (int64_t done = 0; done < block; done += most) {
    const int64_t piece = std::min(most, block - done);
    for (int i = 0; i < in_blocks; ++i) {
      check(cudaMemcpyAsync(sent + (i * piece), in + (i * block) + done, piece,
                            cudaMemcpyDeviceToHost, streams_.exchange()),
            "copy from a GPU");
    }
    // This also waits until the last piece has left `received`.
    streams_.drain(streams_.exchange());
    staged.count = piece / element;
    staged.start_on(host);
    host.wait();
    for (int i = 0; i < out_blocks; ++i) {
      check(cudaMemcpyAsync(out + (i * block) + done, received + (i * piece), piece,
                            cudaMemcpyHostToDevice, streams_.exchange()),
            "copy to a GPU");
    }
  }
}

}  // namespace meshc::runtime::cuda
