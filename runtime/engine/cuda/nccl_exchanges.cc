#include "runtime/engine/cuda/nccl_exchanges.h"

#include <cstddef>
#include <functional>

#include "runtime/base/types.h"

namespace meshc::runtime::cuda {
namespace {

constexpr const char* kStarting = "start a collective";

ncclDataType_t to_nccl(Type type) {
  switch (type) {
    case Type::f32:
      return ncclFloat32;
    case Type::bf16:
      return ncclBfloat16;
    case Type::f16:
      return ncclFloat16;
    case Type::i32:
      return ncclInt32;
    case Type::i64:
      return ncclInt64;
    case Type::u8:
      return ncclUint8;
  }
  __builtin_unreachable();
}

ncclRedOp_t to_nccl(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum:
      return ncclSum;
    case Reduction::max:
      return ncclMax;
    case Reduction::min:
      return ncclMin;
  }
  __builtin_unreachable();
}

ncclResult_t call_nccl(const Exchange& exchange, const Transfer& tensor, ncclComm_t communicator,
                       cudaStream_t stream) {
  const auto* in = static_cast<const std::byte*>(tensor.in);
  auto* out = static_cast<std::byte*>(tensor.out);
  const int64_t count = tensor.count;
  const ncclDataType_t type = to_nccl(exchange.type);
  const auto swap = [&](int64_t offset, int target, int source) {
    check(nccl().Send(in + offset, count, type, target, communicator, stream), kStarting);
    return nccl().Recv(out + offset, count, type, source, communicator, stream);
  };
  switch (exchange.kind) {
    case Exchange::Kind::all_reduce:
      return nccl().AllReduce(in, out, count, type, to_nccl(exchange.reduction), communicator,
                              stream);
    case Exchange::Kind::all_gather:
      return nccl().AllGather(in, out, count, type, communicator, stream);
    case Exchange::Kind::reduce_scatter:
      return nccl().ReduceScatter(in, out, count, type, ncclSum, communicator, stream);
    case Exchange::Kind::permute:
      return swap(0, exchange.target, exchange.source);
    case Exchange::Kind::send:
      return nccl().Send(in, count, type, exchange.target, communicator, stream);
    case Exchange::Kind::recv:
      return nccl().Recv(out, count, type, exchange.source, communicator, stream);
    case Exchange::Kind::all_to_all:
      break;
  }
  // ncclAlltoAll expands to the same sends and receives, and needs NCCL 2.28.
  int members = 0;
  check(nccl().CommCount(communicator, &members), kStarting);
  for (int peer = 0; peer < members; ++peer) {
    check(swap(peer * count * size_of(exchange.type), peer, peer), kStarting);
  }
  return ncclSuccess;
}

}  // namespace

void NcclExchanges::queue(const Exchange& exchange, std::string_view name, cudaStream_t stream) {
  if (exchange.type == Type::f32 && exchange.reduction != Reduction::sum)
    return queue_as_keys(exchange, name, stream);
  const auto calls = [&](ncclComm_t communicator) {
    exchange.for_each_tensor([&](const Transfer& tensor) {
      check(call_nccl(exchange, tensor, communicator, stream), kStarting);
    });
  };
  // A reference fits in a std::function without an allocation.
  communicators_.issue(rank_, exchange.group, name, std::cref(calls));
}

/// NCCL's maximum and minimum of floats drop NaN, which the same op on one device keeps. Programs
/// reduce 16-bit floats only by sums.
void NcclExchanges::queue_as_keys(Exchange exchange, std::string_view name, cudaStream_t stream) {
  const int32_t nan_key = exchange.reduction == Reduction::max ? INT32_MAX : INT32_MIN;
  check(convert_(exchange.in, exchange.out, exchange.count, nan_key, stream), kStarting);
  exchange.in = exchange.out;
  exchange.type = Type::i32;
  queue(exchange, name, stream);
  check(convert_(exchange.out, exchange.out, exchange.count, 0, stream), kStarting);
}

}  // namespace meshc::runtime::cuda
