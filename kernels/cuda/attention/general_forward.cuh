// Attention in f32 for any sizes and strides. A block owns 64 queries and 64 columns of the values,
// and walks over tiles of keys with a running softmax, so scores never reach device memory.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention/general_head.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

/// Of one query, over the keys so far.
struct RunningSoftmax {
  float max = -INFINITY;
  float sum = 0;  ///< Of exp(score - max), over this thread's columns only.

  /// Turns a row of scores into weights, and brings what was accumulated to their scale.
  __device__ void absorb(float (&scores)[kPatch], float (&accumulated)[kPatch]) {
    float new_max = max;
#pragma unroll
    for (const float score : scores) new_max = fmaxf(new_max, score);
    new_max = warp_reduce<kPatchesPerRow>(new_max, Max{});
    // Until a key is visible, subtracting the maximum would give NaN.
    const float shift = new_max == -INFINITY ? 0.0F : new_max;
    const float rescale = expf(max - shift);
    max = new_max;
    sum *= rescale;
#pragma unroll
    for (int c = 0; c < kPatch; ++c) {
      scores[c] = expf(scores[c] - shift);
      sum += scores[c];
      accumulated[c] *= rescale;
    }
  }

  /// Normalizes what was accumulated, and returns the logsumexp.
  __device__ float finish(float (&accumulated)[kPatch]) const {
    const float total = warp_reduce<kPatchesPerRow>(sum, Sum{});
#pragma unroll
    for (float& value : accumulated) value = total == 0 ? 0.0F : value / total;
    return max + logf(total);
  }
};

template <class Float>
__global__ void __launch_bounds__(kTileThreads, 1)
    general_attention_kernel(const __grid_constant__ Attention shape,
                             const __grid_constant__ AttentionInputsOf<Float> inputs, Float* out,
                             float* lse) {
  __shared__ TileMemory memory;
  // Later queries see more keys, so they start first and short blocks fill the tail.
  int64_t block = gridDim.x - 1 - blockIdx.x;
  const int64_t column = take_index(block, tile_count(shape.value_depth)) * kTile;
  const int64_t query = take_index(block, tile_count(shape.queries)) * kTile;
  const AttentionHead<Float> head(shape, inputs, batch_offsets(shape, shape.out, block, 0));
  const Extent extent{tile_size(query, shape.queries), tile_size(column, shape.value_depth)};

  RunningSoftmax softmax[kPatch];
  Patch result{};
  const Positions keys = head.keys_of(query);
  for (int64_t key = keys.begin; key < keys.end; key += kTile) {
    Patch weights = head.scores(memory, query, key);
#pragma unroll
    for (int r = 0; r < kPatch; ++r) softmax[r].absorb(weights.at[r], result.at[r]);
    head.apply_dropout(query, key, weights);
    add_product<false>(memory, weights, head.v().from(key, column), extent,
                       tile_size(key, shape.keys), result);
  }

  const bool writes_lse = column == 0 && patch_column() == 0 && !head.offsets().repeats_lse;
#pragma unroll
  for (int r = 0; r < kPatch; ++r) {
    const float logsumexp = softmax[r].finish(result.at[r]);
    const int64_t i = query + patch_row() + r;
    if (writes_lse && i < shape.queries)
      lse[head.offsets().lse + (i * shape.lse.query)] = logsumexp;
  }
  const Matrix<Float> to{out + head.offsets().out, shape.out.query, 1};
  store(memory, result, to.from(query, column), extent);
}

template <class Float>
[[nodiscard]] cudaError_t general_attention(const Attention& shape,
                                            const AttentionInputsOf<Float>& inputs, Float* out,
                                            float* lse, cudaStream_t stream) {
  const int64_t tiles = tile_count(shape.queries) * tile_count(shape.value_depth);
  const Grid grid{split_batch(shape, shape.out).owned * tiles, kTileThreads};
  return launch_grid(general_attention_kernel<Float>, grid, stream, shape, inputs, out, lse);
}

}  // namespace meshc::kernels::cuda
