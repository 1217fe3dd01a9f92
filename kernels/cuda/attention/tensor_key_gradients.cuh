// d_k and d_v on tensor cores. A block owns a tile of keys, and streams queries past them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cuda/attention/partial_gradients.cuh"
#include "kernels/cuda/attention/tensor_backward.cuh"

namespace meshc::kernels::cuda {

/// The registers hold both gradients up to this depth. Beyond it each has a launch of its own.
inline constexpr int kDeepestJointGradients = 128;

template <class Kind>
struct KeyGradientMemory {
  static constexpr int kWarpKeys = Kind::kWarpRows;
  static constexpr int kKeys = kWarpKeys * kTensorWarps;
  static constexpr bool kShortOfRegisters = Kind::kDepth > 96 &&
                                            Kind::kDepth <= kDeepestJointGradients &&
                                            (Kind::kBias || (Kind::kMask && Kind::kDropout));
  static constexpr int kQueries = kShortOfRegisters ? 16 : Kind::kStreamedRows;

  KeyTiles<Kind, kKeys> keys;
  QueryTiles<Kind, kQueries> stages[2];
  BatchOffsets offsets;  ///< Here, because two sums leave no registers for them.
};

/// With one part, the kernel writes the gradients themselves.
template <int kDepth>
struct KeyGradientParts {
  int count;
  PartialGradient<kDepth> d_k, d_v;
};

/// It works on transposed scores, so that they too go from one product to the next in registers.
template <class Kind, bool kForKeys, bool kForValues, class Float>
__global__ void __launch_bounds__(kTensorThreads, 2)
    key_gradient_kernel(const __grid_constant__ BackwardArguments<Float> in,
                        const KeyGradientParts<Kind::kDepth> parts) {
  using Memory = KeyGradientMemory<Kind>;
  using Scores = ScoreTile<Memory::kQueries, Memory::kWarpKeys, true>;
  auto& memory = dynamic_shared<Memory>();
  const Attention& shape = in.shape;
  const BlockPlace place = block_place(static_cast<int>(divide_up(shape.keys, Memory::kKeys)));
  const int key = place.tile * Memory::kKeys;
  const int warp_key = key + (warp_index() * Memory::kWarpKeys);

  WarpTile<Memory::kWarpKeys, Kind::kDepth> d_k{}, d_v{};
  for (int64_t summed = place.head % parts.count; summed < in.summed; summed += parts.count) {
    if (thread_index() == 0) {
      memory.offsets = batch_offsets(shape, shape.d_k, place.head / parts.count, summed);
    }
    __syncthreads();
    const TensorBackwardHead<Kind> head(in, memory.offsets);
    head.fetch_keys(memory.keys, key);
    const Positions queries = head.template queries_of<Memory::kKeys>(key);
    stream_through<Memory::kQueries>(
        memory.stages, queries.begin, queries.end,
        [&](auto& stage, int query) { head.fetch(stage, query); },
        [&](auto& stage, int query) {
          const Scores tile{query, warp_key};
          if (head.is_hidden(tile)) return;
          auto weights = memory.keys.k.times_transposed(stage.q);
          head.score(tile, weights);
          typename Scores::Values d_scores{};
          if constexpr (kForKeys) d_scores = memory.keys.v.times_transposed(stage.d_out);
          head.differentiate(tile, stage, query, weights, d_scores);
          if constexpr (kForValues) stage.d_out.add_weighted(weights, d_v);
          if constexpr (kForKeys) stage.q.add_weighted(d_scores, d_k);
        });
  }
  d_k.scale(shape.scale);
  d_v.scale(dropout_factor<Kind>(shape));
  if (parts.count > 1) {
    if constexpr (kForKeys) parts.d_k.write(d_k, place.head, warp_key, shape.keys);
    if constexpr (kForValues) parts.d_v.write(d_v, place.head, warp_key, shape.keys);
    return;
  }
  const auto write = [&](auto& tile, const auto& sum, Float* to, const AttentionStrides& strides) {
    tile.store(sum, to + batch_offsets(shape, strides, place.head, 0).result, strides.key, key,
               static_cast<int>(shape.keys));
  };
  if constexpr (kForKeys) write(memory.keys.k, d_k, in.gradients.d_k, shape.d_k);
  if constexpr (kForValues) write(memory.keys.v, d_v, in.gradients.d_v, shape.d_v);
}

/// Of each launch of `key_gradient_kernel`.
struct KeyGradientPlan {
  int parts;
  int64_t blocks;
  int64_t part_elements;  ///< Of one gradient.
};

template <class Kind>
KeyGradientPlan plan_key_gradients(const Attention& shape, int64_t workspace_bytes) {
  constexpr int64_t kGradients = Kind::kDepth <= kDeepestJointGradients ? 2 : 1;
  const BatchSplit batch = split_batch(shape, shape.d_k);
  const int64_t blocks = batch.owned * divide_up(shape.keys, KeyGradientMemory<Kind>::kKeys);
  const int64_t elements = batch.owned * shape.keys * Kind::kDepth;
  const int64_t parts = count_parts(
      batch.summed, blocks, kGradients * elements * int64_t{sizeof(float)}, workspace_bytes);
  return {static_cast<int>(parts), parts * blocks, elements};
}

template <class Kind, bool kForKeys, bool kForValues, class Float>
[[nodiscard]] cudaError_t launch_key_gradients(BackwardArguments<Float> in,
                                               std::span<std::byte> workspace,
                                               cudaStream_t stream) {
  const Attention& shape = in.shape;
  const KeyGradientPlan plan = plan_key_gradients<Kind>(shape, std::ssize(workspace));
  KeyGradientParts<Kind::kDepth> parts{plan.parts, {}, {}};
  if (plan.parts > 1) {
    parts.d_k.data = reinterpret_cast<float*>(workspace.data());
    parts.d_v.data = parts.d_k.data + (kForKeys ? plan.parts * plan.part_elements : 0);
  }
  in.summed = split_batch(shape, shape.d_k).summed;
  cudaError_t status = launch_tensor_blocks<KeyGradientMemory<Kind>>(
      key_gradient_kernel<Kind, kForKeys, kForValues, Float>, plan.blocks, stream, in, parts);
  if (plan.parts == 1) return status;
  if (kForKeys && status == cudaSuccess) {
    status = sum_parts(shape, shape.d_k, plan.parts, parts.d_k, in.gradients.d_k, stream);
  }
  if (kForValues && status == cudaSuccess) {
    status = sum_parts(shape, shape.d_v, plan.parts, parts.d_v, in.gradients.d_v, stream);
  }
  return status;
}

template <class Kind, class Float>
[[nodiscard]] cudaError_t tensor_key_gradients(const BackwardArguments<Float>& in,
                                               std::span<std::byte> workspace,
                                               cudaStream_t stream) {
  if constexpr (Kind::kDepth <= kDeepestJointGradients) {
    return launch_key_gradients<Kind, true, true>(in, workspace, stream);
  } else {
    const cudaError_t status = launch_key_gradients<Kind, true, false>(in, workspace, stream);
    if (status != cudaSuccess) return status;
    return launch_key_gradients<Kind, false, true>(in, workspace, stream);
  }
}

}  // namespace meshc::kernels::cuda
