// A merge sort of distinct keys. Each thread counts the keys below its own and moves it straight to
// its place, so there are no atomics, and the work does not depend on the keys.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/cuda/grid.cuh"

namespace meshc::kernels::cuda {

using SortKey = uint64_t;

inline constexpr int kSortThreads = 64;
inline constexpr int kMergeWays = 16;

inline Grid sort_grid(int count) { return {divide_up(count, kSortThreads), kSortThreads}; }

template <class KeyAt>
__global__ void __launch_bounds__(kSortThreads)
    sort_blocks_kernel(KeyAt key_at, int count, SortKey* to) {
  __shared__ SortKey keys[kSortThreads];
  const int first = static_cast<int>(blockIdx.x) * kSortThreads;
  const int size = min(kSortThreads, count - first);
  const int own = thread_index();
  if (own < size) keys[own] = key_at(first + own);
  __syncthreads();
  if (own >= size) return;
  const SortKey key = keys[own];
  int below = 0;
  for (int i = 0; i < size; ++i) below += keys[i] < key ? 1 : 0;
  to[first + below] = key;
}

/// Merges each `kWays` sorted runs of `run` keys, a power of two. A thread's binary searches
/// advance together, so that their loads are in flight at once.
template <int kWays>
__global__ void __launch_bounds__(kSortThreads)
    merge_kernel(const SortKey* from, int count, int run, SortKey* to) {
  const int own = (static_cast<int>(blockIdx.x) * kSortThreads) + thread_index();
  if (own >= count) return;
  const SortKey key = from[own];
  const int first = own / (run * kWays) * (run * kWays);
  const auto is_below = [&](int way, int index) {
    const int at = first + (way * run) + index;
    return at < count && from[at] < key;
  };
  int below[kWays] = {};
  for (int step = run / 2; step > 0; step /= 2) {
    unrolled<kWays>(
        [&](int way) { below[way] += is_below(way, below[way] + step - 1) ? step : 0; });
  }
  int place = first;
  unrolled<kWays>([&](int way) { place += below[way] + (is_below(way, below[way]) ? 1 : 0); });
  to[place] = key;
}

/// Two arrays that launches read and write in turn.
struct KeyBuffers {
  SortKey *current, *spare;

  void flip() { std::swap(current, spare); }
};

/// Leaves `key_at(i)`, for i below a count of at most 2^26, in ascending order in `keys.current`.
template <class KeyAt>
[[nodiscard]] cudaError_t sort_keys(KeyAt key_at, int count, KeyBuffers& keys,
                                    cudaStream_t stream) {
  const Grid grid = sort_grid(count);
  cudaError_t status =
      launch_grid(sort_blocks_kernel<KeyAt>, grid, stream, key_at, count, keys.current);
  for (int run = kSortThreads; run < count && status == cudaSuccess; run *= kMergeWays) {
    status =
        launch_grid(merge_kernel<kMergeWays>, grid, stream, keys.current, count, run, keys.spare);
    keys.flip();
  }
  return status;
}

}  // namespace meshc::kernels::cuda
