#include "runtime/cuda/host_exchanges.h"

#include <algorithm>

#include "runtime/mesh.h"
#include "runtime/types.h"

namespace meshc::runtime::cuda {
namespace {

using Kind = Exchange::Kind;

void call(Collectives& host, const Exchange& exchange, const void* in, void* out, int64_t count) {
  const int group = exchange.group;
  const Type type = exchange.type;
  switch (exchange.kind) {
    case Kind::all_reduce:
      return host.all_reduce(group, type, exchange.reduction, in, out, count);
    case Kind::all_gather:
      return host.all_gather(group, type, in, out, count);
    case Kind::reduce_scatter:
      return host.reduce_scatter(group, type, in, out, count);
    case Kind::all_to_all:
      return host.all_to_all(group, type, in, out, count);
    case Kind::permute:
      return host.permute(group, type, in, out, count, exchange.source, exchange.target);
    case Kind::send:
      return host.send(group, type, in, count, exchange.target);
    case Kind::recv:
      return host.recv(group, type, out, count, exchange.source);
  }
}

}  // namespace

/// A buffer is absent, one block of `count` elements or one for each member, and a piece is the
/// same stretch of every block.
void HostExchanges::run(const Exchange& exchange, Collectives& host) {
  const int members = group_size(program_.mesh, program_.groups[exchange.group]);
  const auto blocks = [&](Kind one_sided, Kind without) {
    if (exchange.kind == without) return 0;
    return exchange.kind == one_sided || exchange.kind == Kind::all_to_all ? members : 1;
  };
  const int in_blocks = blocks(Kind::reduce_scatter, Kind::recv);
  const int out_blocks = blocks(Kind::all_gather, Kind::send);
  const int64_t element = size_of(exchange.type), block = exchange.count * element;
  const int64_t most = kPieceBytes / std::max(in_blocks, out_blocks) / element * element;
  const auto* in = static_cast<const std::byte*>(exchange.in);
  auto* out = static_cast<std::byte*>(exchange.out);
  std::byte* sent = staging_.get();
  std::byte* received = sent + kPieceBytes;
  for (int64_t done = 0; done < block; done += most) {
    const int64_t piece = std::min(most, block - done);
    for (int i = 0; i < in_blocks; ++i) {
      check(cudaMemcpyAsync(sent + (i * piece), in + (i * block) + done, piece,
                            cudaMemcpyDeviceToHost, streams_.exchange()),
            "copy from a GPU");
    }
    // This also waits until the last piece has left `received`.
    streams_.drain(streams_.exchange());
    call(host, exchange, sent, received, piece / element);
    host.wait();
    for (int i = 0; i < out_blocks; ++i) {
      check(cudaMemcpyAsync(out + (i * block) + done, received + (i * piece), piece,
                            cudaMemcpyHostToDevice, streams_.exchange()),
            "copy to a GPU");
    }
  }
}

}  // namespace meshc::runtime::cuda
