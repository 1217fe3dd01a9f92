// Scatter-add with no atomics, sort or workspace. Rows are dealt round-robin to owners, and one
// warp serves a strip of one owner's columns: it scans all ids and applies its own in order. So a
// single thread makes every addition to an element, and the bits are those of a sequential loop.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

inline constexpr int kScatterThreads = 128;
inline constexpr int kScatterColumnsPerLane = 4;
inline constexpr int kScatterStrip = kScatterColumnsPerLane * kWarpSize;
/// About as many as a large GPU holds at once; more would only repeat the scan.
inline constexpr int64_t kScatterWarps = 4096;

/// All loads precede the first store, so that they are in flight together.
__device__ inline void add_strip(const float* update, float* row, int64_t column, int64_t width) {
  float sums[kScatterColumnsPerLane] = {};
#pragma unroll
  for (int64_t i = 0; i < kScatterColumnsPerLane; ++i) {
    const int64_t at = column + (i * kWarpSize);
    if (at < width) sums[i] = row[at] + update[at];
  }
#pragma unroll
  for (int64_t i = 0; i < kScatterColumnsPerLane; ++i) {
    const int64_t at = column + (i * kWarpSize);
    if (at < width) row[at] = sums[i];
  }
}

template <int Threads>
__global__ void __launch_bounds__(Threads)
    scatter_kernel(Scatter shape, int owners, const int32_t* ids, const float* updates,
                   float* table) {
  const int lane = thread_index() % kWarpSize;
  int64_t warp = ((int64_t{blockIdx.x} * Threads) + thread_index()) / kWarpSize;
  const int64_t strip = take_index(warp, divide_up(shape.width, kScatterStrip));
  const int64_t owner = take_index(warp, owners);
  const int64_t group = warp;
  if (group >= shape.groups) return;
  ids += group * shape.tokens;
  updates += group * shape.tokens * shape.width;
  table += group * shape.rows * shape.width;

  for (int64_t first = 0; first < shape.tokens; first += kWarpSize) {
    const int32_t id = first + lane < shape.tokens ? ids[first + lane] : -1;
    const bool owned = id >= 0 && id < shape.rows && id % owners == owner;
    for (unsigned lanes = __ballot_sync(kWholeWarp, owned); lanes != 0; lanes &= lanes - 1) {
      const int source = __ffs(static_cast<int>(lanes)) - 1;
      const int64_t row = __shfl_sync(kWholeWarp, id, source);
      add_strip(updates + ((first + source) * shape.width), table + (row * shape.width),
                (strip * kScatterStrip) + lane, shape.width);
    }
  }
}

[[nodiscard]] inline cudaError_t scatter(const Scatter& shape, const int32_t* ids,
                                         const float* updates, float* table, cudaStream_t stream) {
  const int64_t strips = shape.groups * divide_up(shape.width, kScatterStrip);
  if (strips == 0) return cudaSuccess;
  const int64_t owners = std::min({shape.rows, shape.tokens, divide_up(kScatterWarps, strips)});
  const Grid grid{divide_up(strips * owners * kWarpSize, kScatterThreads), kScatterThreads};
  return launch_grid(scatter_kernel<kScatterThreads>, grid, stream, shape, static_cast<int>(owners),
                     ids, updates, table);
}

}  // namespace meshc::kernels::cuda
