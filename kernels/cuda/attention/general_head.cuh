// What the general forward and backward kernels share: one index of the batch dimensions, and the
// scores and dropout factors of a tile of its queries and keys.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention/batch.cuh"
#include "kernels/cuda/attention/windows.cuh"
#include "kernels/cuda/tiles.cuh"
#include "kernels/random.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

/// Tiles are named by their first query and first key.
template <class Float>
class AttentionHead {
 public:
  __device__ AttentionHead(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                           const BatchOffsets& offsets)
      : shape_(shape),
        inputs_(inputs),
        offsets_(offsets),
        query_start_(inputs.query_start != nullptr ? *inputs.query_start : 0),
        key_start_(inputs.key_start != nullptr ? *inputs.key_start : 0) {}

  __device__ const BatchOffsets& offsets() const { return offsets_; }
  __device__ Matrix<const Float> q() const { return {inputs_.q + offsets_.q, shape_.q.query, 1}; }
  __device__ Matrix<const Float> k() const { return {inputs_.k + offsets_.k, shape_.k.key, 1}; }
  __device__ Matrix<const Float> v() const { return {inputs_.v + offsets_.v, shape_.v.key, 1}; }

  __device__ Extent extent(int64_t query, int64_t key) const {
    return {tile_size(query, shape_.queries), tile_size(key, shape_.keys)};
  }

  /// The keys that causality and windows leave to a tile of queries. The whole block calls it.
  __device__ Positions keys_of(int64_t query) const {
    const int64_t limit = query_start_ + query + tile_size(query, shape_.queries) - key_start_;
    const Positions all{
        0, static_cast<int>(shape_.causal && limit < shape_.keys ? limit : shape_.keys)};
    if (inputs_.first_key == nullptr) return all;
    return windows().template keys_of<kTileThreads, kTile, kTile>(static_cast<int>(query), all);
  }

  /// Minus infinity where a key is hidden, and outside the tile's extent.
  __device__ Patch scores(TileMemory& memory, int64_t query, int64_t key) const {
    Patch scores = multiply(memory, q().from(query, 0), k().from(key, 0).transposed(),
                            extent(query, key), shape_.depth);
    for_each_entry([&](int r, int c) {
      const int64_t i = query + patch_row() + r;
      const int64_t j = key + patch_column() + c;
      scores.at[r][c] = visible(i, j) ? (shape_.scale * scores.at[r][c]) + bias(i, j) : -INFINITY;
    });
    return scores;
  }

  /// Zeroes the dropped entries of a tile and scales up the others.
  __device__ void apply_dropout(int64_t query, int64_t key, Patch& patch) const {
    if (inputs_.random_key == nullptr) return;
    const uint64_t stream = random_stream(*inputs_.random_key, shape_.random_id);
    const int64_t* rows = inputs_.random_rows + offsets_.random_rows;
    const float factor = 1 / (1 - shape_.dropout);
    for_each_entry([&](int r, int c) {
      const int64_t i = query + patch_row() + r;
      if (i >= shape_.queries) return;
      const int64_t index =
          rows[i * shape_.random_rows.query] + key_start_ + key + patch_column() + c;
      patch.at[r][c] *= random_uniform(stream, index) >= shape_.dropout ? factor : 0.0F;
    });
  }

 private:
  __device__ Windows<false> windows() const { return {shape_, inputs_, offsets_}; }

  __device__ bool visible(int64_t i, int64_t j) const {
    if (i >= shape_.queries || j >= shape_.keys) return false;
    if (shape_.causal && key_start_ + j > query_start_ + i) return false;
    if (inputs_.first_key != nullptr && windows().hides(static_cast<int>(i), static_cast<int>(j)))
      return false;
    return inputs_.mask == nullptr ||
           inputs_.mask[offsets_.mask + (i * shape_.mask.query) + (j * shape_.mask.key)] != 0;
  }

  __device__ float bias(int64_t i, int64_t j) const {
    if (inputs_.bias == nullptr) return 0;
    return inputs_.bias[offsets_.bias + (i * shape_.bias.query) + (j * shape_.bias.key)];
  }

  const Attention& shape_;
  const AttentionInputsOf<Float>& inputs_;
  BatchOffsets offsets_;
  int32_t query_start_, key_start_;
};

}  // namespace meshc::kernels::cuda
