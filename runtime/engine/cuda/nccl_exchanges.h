// Exchanges that NCCL makes from GPU to GPU.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/collectives/exchange.h"
#include "runtime/engine/cuda/communicators.h"

namespace meshc::runtime::cuda {

/// kernels::cuda::convert_float_keys, which as device code is compiled with the program.
using ConvertFloatKeys = cudaError_t (*)(const void* in, void* out, int64_t count, int32_t nan_key,
                                         cudaStream_t stream);

class NcclExchanges {
 public:
  NcclExchanges(Communicators& communicators, int rank, ConvertFloatKeys convert)
      : communicators_(communicators), rank_(rank), convert_(convert) {}

  /// Queues it as one NCCL group.
  void queue(const Exchange& exchange, std::string_view name, cudaStream_t stream);

 private:
  void queue_as_keys(Exchange exchange, std::string_view name, cudaStream_t stream);

  Communicators& communicators_;
  int rank_;
  ConvertFloatKeys convert_;
};

}  // namespace meshc::runtime::cuda
