// What the tensor-core kernels share: one index of the batch dimensions, and what turns a warp's
// products of queries and keys into probabilities.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention/batch.cuh"
#include "kernels/cuda/attention/tensor_dropout.cuh"
#include "kernels/cuda/attention/windows.cuh"
#include "kernels/cuda/warp_tiles.cuh"
#include "kernels/random.h"

namespace meshc::kernels::cuda {

inline constexpr float kLog2E = 1.44269504F;

/// The part of an AttentionKind that selects a kernel.
template <class Stored, int kHeadDepth, bool kIsCausal, bool kHasMask, bool kHasWindow,
          bool kHasBias, bool kHasDropout>
struct TensorKind {
  using Float = Stored;
  static constexpr int kDepth = kHeadDepth;
  static constexpr bool kCausal = kIsCausal, kMask = kHasMask, kWindow = kHasWindow,
                        kBias = kHasBias, kDropout = kHasDropout;
  /// The queries or keys that a warp owns. With 32 it uses what it loads from shared memory twice,
  /// and is not bound by those loads; but the registers hold that many only in the plainest cases.
  static constexpr int kWarpRows =
      kDepth <= 64 && !kMask && !kWindow && !kBias && !kDropout ? 32 : 16;
  /// Of the tiles that a gradient's kernel streams, so that two stages fit in shared memory.
  static constexpr int kStreamedRows = kDepth <= 192 ? 32 : 16;
  template <int kRows>
  using Tile = OperandTile<Float, kRows, kDepth>;
};

template <class Kind, int kKeys>
struct KeyTiles {
  typename Kind::template Tile<kKeys> k, v;
};

/// A warp's tile of scores. Its rows are queries, or with `kByKey` keys.
template <int kQueryCount, int kKeyCount, bool kByKey>
struct ScoreTile {
  static constexpr int kQueries = kQueryCount, kKeys = kKeyCount;
  static constexpr bool kRowsAreKeys = kByKey;
  using Values = WarpTile<kByKey ? kKeys : kQueries, kByKey ? kQueries : kKeys>;

  int query, key;  ///< The first of each.

  /// Calls `visit(r, c, query, key)` for this lane's entries.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    const int row = Values::row(0);
    const int column = Values::column(0);
    Values::for_each([&](int r, int c) {
      const int down = row + (8 * r);
      const int across = column + Values::column_offset(c);
      visit(r, c, query + (kByKey ? across : down), key + (kByKey ? down : across));
    });
  }
};

struct BlockPlace {
  unsigned head;
  int tile;
};

/// Blocks start roughly in order. Tile 0 comes first for a group of heads, then tile 1: so long
/// tiles can precede short ones, while the group's operands stay in the L2 cache.
__device__ inline BlockPlace block_place(int tiles) {
  constexpr unsigned kGroup = 64;
  const unsigned first = blockIdx.x / tiles / kGroup * kGroup;
  const unsigned heads = min(kGroup, (gridDim.x / tiles) - first);
  const unsigned rest = blockIdx.x - (first * tiles);
  return {first + (rest % heads), static_cast<int>(rest / heads)};
}

template <class Kind>
class TensorHead {
 public:
  using Float = typename Kind::Float;

  /// It refers to all its arguments.
  __device__ TensorHead(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                        const BatchOffsets& offsets)
      : shape_(shape),
        inputs_(inputs),
        offsets_(offsets),
        diagonal_(start_of(inputs.query_start) - start_of(inputs.key_start)) {
    if constexpr (Kind::kDropout) {
      dropout_ = {random_stream(*inputs.random_key, shape.random_id), shape.dropout,
                  start_of(inputs.key_start)};
    }
  }

  __device__ const DropoutMask& dropout() const { return dropout_; }
  __device__ const BatchOffsets& offsets() const { return offsets_; }
  __device__ int queries() const { return static_cast<int>(shape_.queries); }
  __device__ int keys() const { return static_cast<int>(shape_.keys); }

  /// No query before `query_end` sees this key or a later one.
  __device__ int key_limit(int query_end) const {
    return Kind::kCausal ? min(keys(), min(query_end, queries()) + diagonal_) : keys();
  }
  /// No earlier query sees `key` or a later one.
  __device__ int first_query(int key) const { return Kind::kCausal ? max(0, key - diagonal_) : 0; }

  /// The keys that a block's queries may see. The whole block calls this and the next.
  template <int kQueries, int kKeys>
  __device__ Positions keys_of(int query) const {
    const Positions all{0, key_limit(query + kQueries)};
    return Kind::kWindow ? windows().template keys_of<kTensorThreads, kQueries, kKeys>(query, all)
                         : all;
  }
  /// The queries that may see a block's keys.
  template <int kKeys>
  __device__ Positions queries_of(int key) const {
    const Positions all{first_query(key), queries()};
    return Kind::kWindow ? windows().template queries_of<kTensorThreads>({key, key + kKeys}, all)
                         : all;
  }

  template <class Scores>
  __device__ bool is_hidden(Scores tile) const {
    return tile.query >= queries() || tile.key >= key_limit(tile.query + Scores::kQueries);
  }

  template <int kKeys>
  __device__ void fetch_keys(KeyTiles<Kind, kKeys>& to, int key) const {
    to.k.fetch(inputs_.k + offsets_.k, shape_.k.key, key, keys());
    to.v.fetch(inputs_.v + offsets_.v, shape_.v.key, key, keys());
  }

  /// Starts copying a number for each query from `query` on.
  template <class T, int kQueries>
  __device__ void fetch_numbers(T (&to)[kQueries], const T* from, int64_t stride, int query) const {
    static_assert(kQueries <= kTensorThreads);
    const int i = thread_index();
    if (i < kQueries) copy_async(&to[i], from + ((query + i) * stride), query + i < queries());
  }

  /// Fills `to.q`, and `to.random_rows` if there is dropout.
  template <class Tiles>
  __device__ void fetch_queries(Tiles& to, int query) const {
    to.q.fetch(inputs_.q + offsets_.q, shape_.q.query, query, queries());
    if constexpr (Kind::kDropout) {
      fetch_numbers(to.random_rows, inputs_.random_rows + offsets_.random_rows,
                    shape_.random_rows.query, query);
    }
  }

  /// Turns products into scores, and hidden ones into minus infinity. Without a bias, the scale is
  /// left to `exponential`, where it costs nothing.
  template <class Scores>
  __device__ __forceinline__ void score(Scores tile, typename Scores::Values& values) const {
    if constexpr (Kind::kBias) {
      const float* bias = inputs_.bias + offsets_.bias;
      tile.for_each([&](int r, int c, int i, int j) {
        values.at[r][c] = (values.at[r][c] * shape_.scale) + bias[nearest(shape_.bias, i, j)];
      });
    }
    const auto hide = [&](auto hidden) {
      tile.for_each([&](int r, int c, int i, int j) {
        if (hidden(i, j)) values.at[r][c] = -INFINITY;
      });
    };
    if constexpr (Kind::kMask) {
      const uint8_t* mask = inputs_.mask + offsets_.mask;
      if (shape_.mask.query == 0) {  // A padding mask takes one load for all queries.
        hide([&](int /*i*/, int j) { return mask[min(j, keys() - 1) * shape_.mask.key] == 0; });
      } else {
        hide([&](int i, int j) { return mask[nearest(shape_.mask, i, j)] == 0; });
      }
    }
    if constexpr (Kind::kWindow) {
      hide([windows = windows()](int i, int j) { return windows.hides(i, j); });
    }
    const auto outside = [&](int i, int j) {
      return i >= queries() || j >= keys() || (Kind::kCausal && j > i + diagonal_);
    };
    const int last_key = tile.key + Scores::kKeys - 1;
    if (tile.query + Scores::kQueries > queries() || outside(tile.query, last_key)) hide(outside);
  }

  /// The true score, of one as `score` leaves it.
  __device__ float scaled(float score) const { return Kind::kBias ? score : score * shape_.scale; }

  /// exp(scaled(score) - shift). A shift of minus infinity comes with hidden scores, and gives 0.
  __device__ float exponential(float score, float shift) const {
    const float finite = shift == -INFINITY ? 0.0F : shift;
    // A bias may be so large that only an exact difference will do.
    if constexpr (Kind::kBias) return fast_exp2((score - finite) * kLog2E);
    return fast_exp2(fmaf(score, shape_.scale * kLog2E, finite * -kLog2E));
  }

 private:
  __device__ static int start_of(const int32_t* start) { return start != nullptr ? *start : 0; }

  __device__ Windows<Kind::kCausal> windows() const { return {shape_, inputs_, offsets_}; }

  /// Tiles overhang the ends, and loads need no branch if they read the nearest element instead.
  __device__ int64_t nearest(const AttentionStrides& strides, int i, int j) const {
    return (min(i, queries() - 1) * strides.query) + (min(j, keys() - 1) * strides.key);
  }

  const Attention& shape_;
  const AttentionInputsOf<Float>& inputs_;
  const BatchOffsets& offsets_;
  int diagonal_;  ///< Causality lets query i see the keys up to i + diagonal_.
  DropoutMask dropout_;
};

template <class Kind>
__device__ float dropout_factor(const Attention& shape) {
  return Kind::kDropout ? 1 / (1 - shape.dropout) : 1.0F;
}

}  // namespace meshc::kernels::cuda
