// Integers that are ordered as the floats they stand for, with NaN at a chosen end.
#pragma once

#include <cstdint>

#include "kernels/cuda/grid.cuh"

namespace meshc::kernels::cuda {

template <int Threads>
__global__ void __launch_bounds__(Threads)
    float_keys_kernel(const int32_t* in, int32_t* out, int64_t count, int32_t nan_key) {
  const int64_t i = (int64_t{blockIdx.x} * Threads) + thread_index();
  if (i >= count) return;
  const int32_t bits = in[i];
  const int32_t flipped = bits < 0 ? bits ^ INT32_MAX : bits;
  out[i] = nan_key != 0 && isnan(__int_as_float(bits)) ? nan_key : flipped;
}

/// With a `nan_key` of INT32_MAX or INT32_MIN, turns floats into keys. With 0, turns keys back into
/// floats, those two into NaN. It may work in place.
[[nodiscard]] inline cudaError_t convert_float_keys(const void* in, void* out, int64_t count,
                                                    int32_t nan_key, cudaStream_t stream) {
  constexpr int kThreads = 256;
  return launch_grid(float_keys_kernel<kThreads>, {divide_up(count, kThreads), kThreads}, stream,
                     static_cast<const int32_t*>(in), static_cast<int32_t*>(out), count, nan_key);
}

}  // namespace meshc::kernels::cuda
