// Attention on tensor cores, after FlashAttention-2 (Dao, 2023). A block owns a tile of queries, a
// quarter to each warp, and streams keys and values past them with a running softmax.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention/tensor_head.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

template <class Kind>
struct ForwardMemory {
  static constexpr int kWarpQueries = Kind::kWarpRows;
  static constexpr int kQueries = kWarpQueries * kTensorWarps;
  static constexpr bool kShortOfRegisters =
      Kind::kBias || Kind::kDepth > (Kind::kMask || Kind::kDropout ? 96 : 128);
  static constexpr int kKeys = Kind::kBias && Kind::kDepth > 192 ? 16 : kShortOfRegisters ? 32 : 64;

  typename Kind::template Tile<kQueries> q;
  KeyTiles<Kind, kKeys> stages[2];
  int64_t random_rows[kQueries];
};

/// Of one query, over the keys so far.
struct TensorSoftmax {
  float max = -INFINITY;
  float sum = 0;  ///< Of exp(score - max), over this lane's columns only.

  /// Turns a row of scores into weights, and brings what was accumulated to their scale.
  template <class Head, int kScores, int kDepth>
  __device__ __forceinline__ void absorb(const Head& head, float (&scores)[kScores],
                                         float (&accumulated)[kDepth]) {
    float largest = scores[0];
    unrolled<kScores>([&](int c) { largest = fmaxf(largest, scores[c]); });
    largest = warp_reduce<kLanesPerRow>(largest, [](float a, float b) { return fmaxf(a, b); });
    largest = fmaxf(max, head.scaled(largest));
    const float rescale = largest == max ? 1.0F : fast_exp2((max - largest) * kLog2E);
    max = largest;
    sum *= rescale;
    unrolled<kDepth>([&](int c) { accumulated[c] *= rescale; });
    unrolled<kScores>([&](int c) {
      scores[c] = head.exponential(scores[c], max);
      sum += scores[c];
    });
  }

  /// Multiplies what was accumulated by `factor` over the sum, and returns the logsumexp.
  template <int kDepth>
  __device__ float finish(float factor, float (&accumulated)[kDepth]) const {
    const float total = warp_reduce<kLanesPerRow>(sum, Sum{});
    const float scale = total == 0 ? 0.0F : factor / total;
    unrolled<kDepth>([&](int c) { accumulated[c] *= scale; });
    return max + logf(total);
  }
};

template <class Kind, class Float>
__global__ void __launch_bounds__(kTensorThreads, 2)
    tensor_attention_kernel(const __grid_constant__ Attention shape,
                            const __grid_constant__ AttentionInputsOf<Float> inputs, Float* out,
                            float* lse) {
  using Memory = ForwardMemory<Kind>;
  using Result = WarpTile<Memory::kWarpQueries, Kind::kDepth>;
  auto& memory = dynamic_shared<Memory>();
  const auto tiles = static_cast<int>(divide_up(shape.queries, Memory::kQueries));
  const BlockPlace place = block_place(tiles);
  const int query = (tiles - 1 - place.tile) * Memory::kQueries;  // Later ones see more keys.
  const int warp_query = query + (warp_index() * Memory::kWarpQueries);
  const BatchOffsets offsets = batch_offsets(shape, shape.out, place.head, 0);
  const TensorHead<Kind> head(shape, inputs, offsets);

  TensorSoftmax softmax[Result::kLaneRows];
  Result result{};
  head.fetch_queries(memory, query);
  const Positions keys = head.template keys_of<Memory::kQueries, Memory::kKeys>(query);
  stream_through<Memory::kKeys>(
      memory.stages, keys.begin, keys.end,
      [&](auto& stage, int key) { head.fetch_keys(stage, key); },
      [&](auto& stage, int key) {
        const ScoreTile<Memory::kWarpQueries, Memory::kKeys, false> tile{warp_query, key};
        if (head.is_hidden(tile)) return;
        auto weights = memory.q.times_transposed(stage.k);
        head.score(tile, weights);
        unrolled<Result::kLaneRows>(
            [&](int r) { softmax[r].absorb(head, weights.at[r], result.at[r]); });
        if constexpr (Kind::kDropout) {
          head.dropout().for_each(tile, memory.random_rows, query,
                                  [&](int r, int c, int /*i*/, bool kept) {
                                    if (!kept) weights.at[r][c] = 0;
                                  });
        }
        stage.v.add_weighted(weights, result);
      });

  const bool writes_lse = Result::column(0) == 0 && !offsets.repeats_lse;
  unrolled<Result::kLaneRows>([&](int r) {
    const float logsumexp = softmax[r].finish(dropout_factor<Kind>(shape), result.at[r]);
    const int i = warp_query + Result::row(r);
    if (writes_lse && i < head.queries()) lse[offsets.lse + (i * shape.lse.query)] = logsumexp;
  });
  memory.q.store(result, out + offsets.out, shape.out.query, query, head.queries());
}

template <class Kind, class Float>
[[nodiscard]] cudaError_t tensor_attention(const Attention& shape,
                                           const AttentionInputsOf<Float>& inputs, Float* out,
                                           float* lse, cudaStream_t stream) {
  using Memory = ForwardMemory<Kind>;
  const int64_t tiles = divide_up(shape.queries, Memory::kQueries);
  return launch_tensor_blocks<Memory>(tensor_attention_kernel<Kind, Float>,
                                      split_batch(shape, shape.out).owned * tiles, stream, shape,
                                      inputs, out, lse);
}

}  // namespace meshc::kernels::cuda
