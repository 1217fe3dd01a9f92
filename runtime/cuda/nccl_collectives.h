// One GPU's collectives, queued on its stream in the order of the calls.
#pragma once

#include <cstdint>

#include "runtime/cuda/communicators.h"
#include "runtime/device.h"

namespace meshc::runtime::cuda {

/// kernels::cuda::convert_float_keys, which as device code is compiled with the program.
using ConvertFloatKeys = cudaError_t (*)(const void* in, void* out, int64_t count, int32_t nan_key,
                                         cudaStream_t stream);

class NcclCollectives final : public Collectives {
 public:
  NcclCollectives(Communicators& communicators, int rank, cudaStream_t stream,
                  ConvertFloatKeys convert)
      : communicators_(communicators), rank_(rank), stream_(stream), convert_(convert) {}

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override;
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override;
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override;
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override;
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override;

 private:
  Communicators& communicators_;
  int rank_;
  cudaStream_t stream_;
  ConvertFloatKeys convert_;
};

}  // namespace meshc::runtime::cuda
