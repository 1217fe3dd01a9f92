// Starts a product's result as its bias, for cuBLASLt to add to where it has no epilogue. The sum
// is then rounded once, as an epilogue's is.
#pragma once

#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

inline constexpr int kBiasThreads = 256;

/// A block fills one row.
template <class Float>
__global__ void __launch_bounds__(kBiasThreads)
    spread_bias_kernel(Product shape, const Float* bias, Float* c) {
  int64_t member = blockIdx.x;
  const int64_t row = take_index(member, shape.m);
  c += (member * shape.c.batch) + (row * shape.c.row);
  for (int64_t column = thread_index(); column < shape.n; column += kBiasThreads) {
    c[column] = bias[column];
  }
}

template <class Float>
[[nodiscard]] cudaError_t spread_bias(const Product& shape, const Float* bias, Float* c,
                                      cudaStream_t stream) {
  return launch_grid(spread_bias_kernel<Float>, {shape.batch * shape.m, kBiasThreads}, stream,
                     shape, bias, c);
}

}  // namespace meshc::kernels::cuda
