// Exchanges that NCCL makes from GPU to GPU.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/collectives/exchange.h"
#include "runtime/engine/cuda/communicators.h"

namespace meshc::runtime::cuda {

/// kernels::cuda::convert_float_keys, which as device code is compiled with the program.
using ConvertFloatKeys = cudaError_t (*)(const void* in, void* out, int64_t count, int32_t nan_key,
                                         cudaStream_t stream);

class NcclExchanges {
 public:
  NcclExchanges(Communicators& communicators, int rank, cudaStream_t stream,
                ConvertFloatKeys convert)
      : communicators_(communicators), rank_(rank), stream_(stream), convert_(convert) {}

  /// Queues one exchange, or the sums of a bucket as one NCCL group.
  void queue(std::span<const Exchange> exchanges, std::string_view name);

 private:
  void queue_as_keys(Exchange exchange, std::string_view name);
  ncclResult_t call(const Exchange& exchange, ncclComm_t communicator) const;

  Communicators& communicators_;
  int rank_;
  cudaStream_t stream_;
  ConvertFloatKeys convert_;
};

}  // namespace meshc::runtime::cuda
