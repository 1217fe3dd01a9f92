// With grouped queries, the heads of keys may be too few to fill a GPU. The heads of queries that
// share one are then dealt into parts. Each part's blocks leave a sum in the workspace, in f32, and
// a second kernel adds the parts in order.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/attention/batch.cuh"
#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/warp_tiles.cuh"

namespace meshc::kernels::cuda {

/// Twice what a large GPU holds at once, so that short causal tiles can fill in behind long ones.
inline constexpr int64_t kWantedKeyBlocks = 528;

/// Into how many parts to deal `summed` heads, if each part takes that many blocks and bytes.
inline int64_t count_parts(int64_t summed, int64_t blocks, int64_t bytes, int64_t workspace_bytes) {
  if (blocks == 0) return 1;
  const int64_t most = std::min({summed, kWantedKeyBlocks / blocks, workspace_bytes / bytes});
  // The longest part decides the time, so take the fewest that are no longer.
  return most <= 1 ? 1 : divide_up(summed, divide_up(summed, most));
}

/// Of d_k or d_v: dense rows, by head of keys, then part, then key.
template <int kDepth>
struct PartialGradient {
  float* data;

  /// `slab` counts the parts of all heads, and `key` is the warp's first.
  template <int kRows>
  __device__ __forceinline__ void write(const WarpTile<kRows, kDepth>& sum, int64_t slab, int key,
                                        int64_t keys) const {
    using Sum = WarpTile<kRows, kDepth>;
    unrolled<Sum::kLaneRows>([&](int r) {
      const int j = key + Sum::row(r);
      if (j >= keys) return;
      float* row = data + (((slab * keys) + j) * kDepth);
      unrolled<Sum::kLaneColumns / 2>([&](int pair) {
        const int c = 2 * pair;
        store(row + Sum::column(c), Pack<float, 2>{{sum.at[r][c], sum.at[r][c + 1]}});
      });
    });
  }
};

inline constexpr int kPartSumThreads = 256;
inline constexpr int kPartSumLanes = 4;

template <int kDepth, class Float>
__global__ void __launch_bounds__(kPartSumThreads)
    sum_parts_kernel(const __grid_constant__ Attention shape,
                     const __grid_constant__ AttentionStrides strides, int64_t heads, int parts,
                     PartialGradient<kDepth> partial, Float* gradient) {
  int64_t head = (int64_t{blockIdx.x} * kPartSumThreads) + thread_index();
  const int64_t column = take_index(head, kDepth / kPartSumLanes) * kPartSumLanes;
  const int64_t key = take_index(head, shape.keys);
  if (head >= heads) return;
  float sums[kPartSumLanes] = {};
  for (int64_t slab = head * parts; slab < (head + 1) * parts; ++slab) {
    const auto terms =
        load<kPartSumLanes>(partial.data + (((slab * shape.keys) + key) * kDepth) + column);
    unrolled<kPartSumLanes>([&](int i) { sums[i] += terms.lane[i]; });
  }
  Pack<Float, kPartSumLanes> rounded;
  unrolled<kPartSumLanes>([&](int i) { rounded.lane[i] = narrow<Float>(sums[i]); });
  const int64_t row = batch_offsets(shape, strides, head, 0).result + (key * strides.key);
  store(gradient + row + column, rounded);
}

template <int kDepth, class Float>
[[nodiscard]] cudaError_t sum_parts(const Attention& shape, const AttentionStrides& strides,
                                    int parts, PartialGradient<kDepth> partial, Float* gradient,
                                    cudaStream_t stream) {
  const int64_t heads = split_batch(shape, strides).owned;
  const int64_t threads = heads * shape.keys * kDepth / kPartSumLanes;
  return launch_grid(sum_parts_kernel<kDepth, Float>,
                     {divide_up(threads, kPartSumThreads), kPartSumThreads}, stream, shape, strides,
                     heads, parts, partial, gradient);
}

}  // namespace meshc::kernels::cuda
