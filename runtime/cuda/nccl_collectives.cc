#include "runtime/cuda/nccl_collectives.h"

#include <cstddef>

#include "runtime/types.h"

namespace meshc::runtime::cuda {
namespace {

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

}  // namespace

void NcclCollectives::all_reduce(int group, Type type, Reduction reduction, const void* in,
                                 void* out, int64_t count) {
  constexpr const char* kAction = "start an all-reduce";
  // NCCL's maximum and minimum of floats drop NaN, which the same op on one device keeps.
  const bool as_keys = type == Type::f32 && reduction != Reduction::sum;
  if (as_keys) {
    const int32_t nan_key = reduction == Reduction::max ? INT32_MAX : INT32_MIN;
    check(convert_(in, out, count, nan_key, stream_), kAction);
    in = out;
    type = Type::i32;
  }
  communicators_.issue(rank_, group, [&](ncclComm_t communicator) {
    check(ncclAllReduce(in, out, count, to_nccl(type), to_nccl(reduction), communicator, stream_),
          kAction);
  });
  if (as_keys) check(convert_(out, out, count, 0, stream_), kAction);
}

void NcclCollectives::all_gather(int group, Type type, const void* in, void* out, int64_t count) {
  communicators_.issue(rank_, group, [&](ncclComm_t communicator) {
    check(ncclAllGather(in, out, count, to_nccl(type), communicator, stream_),
          "start an all-gather");
  });
}

void NcclCollectives::reduce_scatter(int group, Type type, const void* in, void* out,
                                     int64_t count) {
  communicators_.issue(rank_, group, [&](ncclComm_t communicator) {
    check(ncclReduceScatter(in, out, count, to_nccl(type), ncclSum, communicator, stream_),
          "start a reduce-scatter");
  });
}

/// ncclAlltoAll expands to the same sends and receives, and needs NCCL 2.28.
void NcclCollectives::all_to_all(int group, Type type, const void* in, void* out, int64_t count) {
  constexpr const char* kAction = "start an all-to-all";
  communicators_.issue(rank_, group, [&](ncclComm_t communicator) {
    int members = 0;
    check(ncclCommCount(communicator, &members), kAction);
    for (int peer = 0; peer < members; ++peer) {
      const int64_t offset = peer * count * size_of(type);
      check(ncclSend(static_cast<const std::byte*>(in) + offset, count, to_nccl(type), peer,
                     communicator, stream_),
            kAction);
      check(ncclRecv(static_cast<std::byte*>(out) + offset, count, to_nccl(type), peer,
                     communicator, stream_),
            kAction);
    }
  });
}

void NcclCollectives::permute(int group, Type type, const void* in, void* out, int64_t count,
                              int source, int target) {
  constexpr const char* kAction = "start a permute";
  communicators_.issue(rank_, group, [&](ncclComm_t communicator) {
    check(ncclSend(in, count, to_nccl(type), target, communicator, stream_), kAction);
    check(ncclRecv(out, count, to_nccl(type), source, communicator, stream_), kAction);
  });
}

}  // namespace meshc::runtime::cuda
