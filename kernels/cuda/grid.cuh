// One-dimensional grids, whose block number a kernel takes apart into as many indices as it needs.
#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cuda/launch.cuh"

namespace meshc::kernels::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

struct Grid {
  int64_t blocks;
  int threads;
};

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

/// Removes the fastest index, of the given extent, from a row-major position and returns it.
__device__ inline int64_t take_index(int64_t& position, int64_t extent) {
  const int64_t index = position % extent;
  position /= extent;
  return index;
}

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }

/// Calls `visit(i)` for i below the count, unrolled so that arrays stay in registers.
template <int kCount, class Visit>
__device__ __forceinline__ void unrolled(Visit visit) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) visit(i);
}

/// An empty grid, which CUDA refuses, does nothing.
template <class Kernel, class... Arguments>
[[nodiscard]] cudaError_t launch_grid(Kernel kernel, Grid grid, cudaStream_t stream,
                                      const Arguments&... arguments) {
  if (grid.blocks == 0) return cudaSuccess;
  if (grid.blocks > std::numeric_limits<int32_t>::max()) return cudaErrorInvalidConfiguration;
  return launch(kernel, static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.threads),
                stream, arguments...);
}

}  // namespace meshc::kernels::cuda
