// The kernels of decoding's caches.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cache.h"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

inline constexpr int kCacheThreads = 256;

template <class T>
__host__ __device__ int64_t entry_elements(const CacheAccess& shape) {
  return shape.entry_bytes / static_cast<int64_t>(sizeof(T));
}

template <bool kWrites, class T>
__global__ void __launch_bounds__(kCacheThreads)
    cache_copy_kernel(const CacheAccess shape, const CachePlaces places, const T* from, T* to) {
  const int64_t width = entry_elements<T>(shape);
  const int64_t i = (int64_t{blockIdx.x} * kCacheThreads) + thread_index();
  if (i >= shape.rows * shape.tokens * shape.heads * width) return;
  const int64_t entry = entry_for(shape, places, i / width), cached = (entry * width) + (i % width);
  if constexpr (kWrites) {
    if (entry >= 0) to[cached] = from[i];
  } else {
    to[i] = entry >= 0 ? from[cached] : T{};
  }
}

/// To the cache, or from it.
template <bool kWrites, class T>
[[nodiscard]] cudaError_t cache_copy(const CacheAccess& shape, const CachePlaces& places,
                                     const T* from, T* to, cudaStream_t stream) {
  const int64_t elements = shape.rows * shape.tokens * shape.heads * entry_elements<T>(shape);
  return launch_grid(cache_copy_kernel<kWrites, T>,
                     {divide_up(elements, kCacheThreads), kCacheThreads}, stream, shape, places,
                     from, to);
}

// A block owns some columns of one query's result. Its teams take the keys in turn, each with a
// running softmax of its own, and merge those at the end.
inline constexpr int kTeamLanes = 16, kTeams = kCacheThreads / kTeamLanes, kLaneColumns = 8;
inline constexpr int kBlockColumns = kTeamLanes * kLaneColumns;

template <class Float>
__global__ void __launch_bounds__(kCacheThreads)
    cached_attention_kernel(const __grid_constant__ CachedAttention shape,
                            const __grid_constant__ CachedAttentionInputs inputs, const Float* q,
                            const Float* k, const Float* v, Float* out, float* lse) {
  __shared__ float peaks[kTeams], totals[kTeams], results[kTeams][kBlockColumns];
  int64_t query = blockIdx.x;
  const int64_t column =
      take_index(query, divide_up(shape.value_depth, kBlockColumns)) * kBlockColumns;
  const int team = thread_index() / kTeamLanes, lane = thread_index() % kTeamLanes;
  const CachedKeys keys(shape, inputs, query);

  float peak = -INFINITY, total = 0, sums[kLaneColumns] = {};
  for (int32_t position = keys.first; position <= keys.last; position += kTeams) {
    const CachedKeys::Key key = keys[position + team];
    float product = 0;
    for (int64_t i = lane; i < shape.depth && key.entry >= 0; i += kTeamLanes)
      product += widen(q[(query * shape.depth) + i]) * widen(k[(key.entry * shape.depth) + i]);
    const float score = (warp_reduce<kTeamLanes>(product, Sum{}) * shape.scale) + key.bias;
    if (key.entry < 0 || score == -INFINITY) continue;
    const float raised = fmaxf(peak, score);
    const float rescale = expf(peak - raised), weight = expf(score - raised);
    peak = raised;
    total = (total * rescale) + weight;
    unrolled<kLaneColumns>([&](int c) {
      const int64_t j = column + (c * kTeamLanes) + lane;
      if (j < shape.value_depth)
        sums[c] = (sums[c] * rescale) + (weight * widen(v[(key.entry * shape.value_depth) + j]));
    });
  }
  unrolled<kLaneColumns>([&](int c) { results[team][(c * kTeamLanes) + lane] = sums[c]; });
  if (lane == 0) {
    peaks[team] = peak;
    totals[team] = total;
  }
  __syncthreads();

  const int64_t j = column + thread_index();
  if (thread_index() >= kBlockColumns || j >= shape.value_depth) return;
  for (const float other : peaks) peak = fmaxf(peak, other);
  float result = total = 0;
  for (int other = 0; other < kTeams; ++other) {
    const float share = totals[other] == 0 ? 0 : expf(peaks[other] - peak);
    total += share * totals[other];
    result += share * results[other][thread_index()];
  }
  out[(query * shape.value_depth) + j] = narrow<Float>(total == 0 ? 0 : result / total);
  if (j == 0) lse[query] = peak + logf(total);
}

template <class Float>
[[nodiscard]] cudaError_t cached_attention(const CachedAttention& shape,
                                           const CachedAttentionInputs& inputs, const Float* q,
                                           const Float* k, const Float* v, Float* out, float* lse,
                                           cudaStream_t stream) {
  const Grid grid{query_count(shape) * divide_up(shape.value_depth, kBlockColumns), kCacheThreads};
  return launch_grid(cached_attention_kernel<Float>, grid, stream, shape, inputs, q, k, v, out,
                     lse);
}

}  // namespace meshc::kernels::cuda
