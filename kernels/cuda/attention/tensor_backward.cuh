// Attention's gradients on tensor cores. One kernel's blocks own queries and stream keys, for d_q,
// and another's own a tile of d_bias. Each recomputes the probabilities, as the kernel for d_k and
// d_v does, which costs products and in return needs no atomics.
#pragma once

#include <cstdint>

#include "kernels/cuda/attention/tensor_head.cuh"
#include "kernels/cuda/lanes.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

template <class Kind, int kQueries>
struct QueryTiles {
  typename Kind::template Tile<kQueries> q, d_out;
  int64_t random_rows[kQueries];
  float lse[kQueries], delta[kQueries];
};

template <class Kind>
class TensorBackwardHead : public TensorHead<Kind> {
 public:
  using Arguments = BackwardArguments<typename Kind::Float>;

  __device__ TensorBackwardHead(const Arguments& in, const BatchOffsets& offsets)
      : TensorHead<Kind>(in.shape, in.inputs, offsets),
        in_(in),
        factor_(dropout_factor<Kind>(in.shape)) {}

  template <int kQueries>
  __device__ void fetch(QueryTiles<Kind, kQueries>& to, int query) const {
    fetch_all_but_delta(to, query);
    this->fetch_numbers(to.delta, in_.gradients.workspace + this->offsets().delta, 1, query);
  }

  /// The same for the first kernel, which makes the deltas and leaves them for the others.
  template <int kQueries>
  __device__ void fetch_making_delta(QueryTiles<Kind, kQueries>& to, int query) const {
    constexpr int kLanes = 8;
    fetch_all_but_delta(to, query);
    const BatchOffsets& at = this->offsets();
    for (int row = thread_index() / kLanesPerRow; row < kQueries;
         row += kTensorThreads / kLanesPerRow) {
      const int i = query + row, lane = thread_index() % kLanesPerRow;
      float delta = 0;
      for (int j = kLanes * lane; j < Kind::kDepth && i < this->queries();
           j += kLanes * kLanesPerRow) {
        const auto out = load<kLanes>(in_.gradients.out + at.out + (i * in_.shape.out.query) + j);
        const auto d_out =
            load<kLanes>(in_.gradients.d_out + at.d_out + (i * in_.shape.d_out.query) + j);
        unrolled<kLanes>([&](int k) { delta += widen(out.lane[k]) * widen(d_out.lane[k]); });
      }
      delta = warp_reduce<kLanesPerRow>(delta, Sum());
      if (lane != 0) continue;
      to.delta[row] = delta;
      if (i < this->queries()) in_.gradients.workspace[at.delta + i] = delta;
    }
  }

  /// Turns scores into probabilities with the dropped ones zeroed, and the products of d_out and v
  /// into the scores' gradient. `queries` starts at `query`.
  template <class Scores, class Queries>
  __device__ __forceinline__ void differentiate(Scores tile, const Queries& queries, int query,
                                                typename Scores::Values& weights,
                                                typename Scores::Values& d_scores) const {
    const auto entry = [&](int r, int c, int i, bool kept) {
      const float p = this->exponential(weights.at[r][c], queries.lse[i - query]);
      const float d_p = kept ? d_scores.at[r][c] : 0.0F;
      weights.at[r][c] = kept ? p : 0.0F;
      d_scores.at[r][c] = p * ((Kind::kDropout ? d_p * factor_ : d_p) - queries.delta[i - query]);
    };
    if constexpr (Kind::kDropout) {
      this->dropout().for_each(tile, queries.random_rows, query, entry);
    } else {
      tile.for_each([&](int r, int c, int i, int /*j*/) { entry(r, c, i, true); });
    }
  }

  /// The scores' gradient for this warp's quarter of the queries.
  template <class Scores, class Queries, class Keys>
  __device__ __forceinline__ auto d_scores(Scores tile, Queries& queries, int query,
                                           Keys& keys) const {
    auto weights = queries.q.times_transposed(keys.k);
    this->score(tile, weights);
    auto result = queries.d_out.times_transposed(keys.v);
    differentiate(tile, queries, query, weights, result);
    return result;
  }

 private:
  template <int kQueries>
  __device__ void fetch_all_but_delta(QueryTiles<Kind, kQueries>& to, int query) const {
    const BatchOffsets& at = this->offsets();
    this->fetch_queries(to, query);
    to.d_out.fetch(in_.gradients.d_out + at.d_out, in_.shape.d_out.query, query, this->queries());
    this->fetch_numbers(to.lse, in_.gradients.lse + at.lse, in_.shape.lse.query, query);
  }

  const Arguments& in_;
  float factor_;
};

template <class Kind>
struct QueryGradientMemory {
  static constexpr int kWarpQueries = Kind::kWarpRows;
  static constexpr int kQueries = kWarpQueries * kTensorWarps;
  static constexpr int kKeys = Kind::kStreamedRows;

  QueryTiles<Kind, kQueries> queries;
  KeyTiles<Kind, kKeys> stages[2];
};

template <class Kind, class Float>
__global__ void __launch_bounds__(kTensorThreads, 2)
    query_gradient_kernel(const __grid_constant__ BackwardArguments<Float> in) {
  using Memory = QueryGradientMemory<Kind>;
  auto& memory = dynamic_shared<Memory>();
  const Attention& shape = in.shape;
  const auto tiles = static_cast<int>(divide_up(shape.queries, Memory::kQueries));
  const BlockPlace place = block_place(tiles);
  const int query = (tiles - 1 - place.tile) * Memory::kQueries;
  const int warp_query = query + (warp_index() * Memory::kWarpQueries);

  WarpTile<Memory::kWarpQueries, Kind::kDepth> d_q{};
  for (int64_t summed = 0; summed < in.summed; ++summed) {
    const BatchOffsets offsets = batch_offsets(shape, shape.d_q, place.head, summed);
    const TensorBackwardHead<Kind> head(in, offsets);
    head.fetch_making_delta(memory.queries, query);
    const Positions keys = head.template keys_of<Memory::kQueries, Memory::kKeys>(query);
    stream_through<Memory::kKeys>(
        memory.stages, keys.begin, keys.end,
        [&](auto& stage, int key) { head.fetch_keys(stage, key); },
        [&](auto& stage, int key) {
          const ScoreTile<Memory::kWarpQueries, Memory::kKeys, false> tile{warp_query, key};
          if (head.is_hidden(tile)) return;
          stage.k.add_weighted(head.d_scores(tile, memory.queries, query, stage), d_q);
        });
  }
  d_q.scale(shape.scale);
  memory.queries.q.store(d_q,
                         in.gradients.d_q + batch_offsets(shape, shape.d_q, place.head, 0).result,
                         shape.d_q.query, query, static_cast<int>(shape.queries));
}

template <class Kind>
struct BiasGradientMemory {
  static constexpr int kWarpQueries = 16;
  static constexpr int kQueries = kWarpQueries * kTensorWarps;
  static constexpr int kKeys = 32;

  QueryTiles<Kind, kQueries> queries;
  KeyTiles<Kind, kKeys> keys;
};

template <class Kind, class Float>
__global__ void __launch_bounds__(kTensorThreads, 2)
    bias_gradient_kernel(const __grid_constant__ BackwardArguments<Float> in) {
  using Memory = BiasGradientMemory<Kind>;
  using Scores = ScoreTile<Memory::kWarpQueries, Memory::kKeys, false>;
  auto& memory = dynamic_shared<Memory>();
  const Attention& shape = in.shape;
  int64_t block = blockIdx.x;
  const int key = take_index(block, divide_up(shape.keys, Memory::kKeys)) * Memory::kKeys;
  const int query =
      take_index(block, divide_up(shape.queries, Memory::kQueries)) * Memory::kQueries;
  const Scores tile{query + (warp_index() * Memory::kWarpQueries), key};

  typename Scores::Values sum{};
  for (int64_t summed = 0; summed < in.summed; ++summed) {
    const BatchOffsets offsets = batch_offsets(shape, shape.d_bias, block, summed);
    const TensorBackwardHead<Kind> head(in, offsets);
    if (key >= head.key_limit(query + Memory::kQueries)) break;
    head.fetch(memory.queries, query);
    head.fetch_keys(memory.keys, key);
    wait_for_copies();
    __syncthreads();
    if (!head.is_hidden(tile)) {
      const auto share = head.d_scores(tile, memory.queries, query, memory.keys);
      sum.for_each([&](int r, int c) { sum.at[r][c] += share.at[r][c]; });
    }
    __syncthreads();
  }
  float* to = in.gradients.d_bias + batch_offsets(shape, shape.d_bias, block, 0).result;
  tile.for_each([&](int r, int c, int i, int j) {
    if (i < shape.queries && j < shape.keys) {
      to[(i * shape.d_bias.query) + (j * shape.d_bias.key)] = sum.at[r][c];
    }
  });
}

/// Starts `tiles` blocks for each index of the batch dimensions that `result` has.
template <class Memory, class Float>
[[nodiscard]] cudaError_t launch_backward(void (*kernel)(BackwardArguments<Float>),
                                          BackwardArguments<Float> arguments,
                                          const AttentionStrides& result, int64_t tiles,
                                          cudaStream_t stream) {
  const BatchSplit batch = split_batch(arguments.shape, result);
  arguments.summed = batch.summed;
  return launch_tensor_blocks<Memory>(kernel, batch.owned * tiles, stream, arguments);
}

template <class Kind, class Float>
[[nodiscard]] cudaError_t tensor_query_gradient(const BackwardArguments<Float>& in,
                                                cudaStream_t stream) {
  using Memory = QueryGradientMemory<Kind>;
  return launch_backward<Memory>(query_gradient_kernel<Kind, Float>, in, in.shape.d_q,
                                 divide_up(in.shape.queries, Memory::kQueries), stream);
}

template <class Kind, class Float>
[[nodiscard]] cudaError_t tensor_bias_gradient(const BackwardArguments<Float>& in,
                                               cudaStream_t stream) {
  using Memory = BiasGradientMemory<Kind>;
  const int64_t tiles =
      divide_up(in.shape.queries, Memory::kQueries) * divide_up(in.shape.keys, Memory::kKeys);
  return launch_backward<Memory>(bias_gradient_kernel<Kind, Float>, in, in.shape.d_bias, tiles,
                                 stream);
}

}  // namespace meshc::kernels::cuda
