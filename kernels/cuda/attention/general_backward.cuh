// Attention's gradients in f32 for any sizes and strides, one launch each. A block owns a tile of
// one gradient and recomputes every tile of scores that adds to it, in a fixed order. That repeats
// some products, and in return needs no atomics however the operands broadcast.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention/general_head.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

enum class AttentionOperand : uint8_t { q, k, v, bias };

/// A gradient as a batch of matrices.
template <class Result>
struct GradientLayout {
  AttentionStrides strides;
  Matrix<Result> matrix;
  int64_t rows, columns;
  BatchSplit batch;

  /// One block sums all tiles along a side that the gradient lacks.
  __host__ __device__ int64_t row_blocks() const {
    return matrix.row_stride == 0 ? 1 : tile_count(rows);
  }
  __host__ __device__ int64_t column_blocks() const {
    return matrix.column_stride == 0 ? 1 : tile_count(columns);
  }
};

struct Span {
  int64_t begin, end;
};

/// What adds to the tile that starts at `first`, on a side of the gradient with this stride.
__device__ inline Span contributors(int64_t first, int64_t stride, int64_t size) {
  return {first, stride == 0 ? size : first + tile_size(first, size)};
}

/// Recomputes tiles of the backward pass for one head.
template <class Float>
struct BackwardHead {
  const Attention& shape;
  const AttentionGradientsOf<Float>& gradients;
  AttentionHead<Float> head;

  __device__ Matrix<const Float> d_out() const {
    return {gradients.d_out + head.offsets().d_out, shape.d_out.query, 1};
  }

  /// Before dropout.
  __device__ Patch probabilities(TileMemory& memory, int64_t query, int64_t key) const {
    Patch patch = head.scores(memory, query, key);
    const float* lse = gradients.lse + head.offsets().lse;
    for_each_entry([&](int r, int c) {
      float& entry = patch.at[r][c];
      const int64_t i = query + patch_row() + r;
      entry = entry == -INFINITY ? 0.0F : expf(entry - lse[i * shape.lse.query]);
    });
    return patch;
  }

  __device__ Patch d_scores(TileMemory& memory, int64_t query, int64_t key) const {
    const Patch p = probabilities(memory, query, key);
    Patch patch = multiply(memory, d_out().from(query, 0), head.v().from(key, 0).transposed(),
                           head.extent(query, key), shape.value_depth);
    head.apply_dropout(query, key, patch);
    const float* delta = gradients.workspace + head.offsets().delta;
    for_each_entry([&](int r, int c) {
      float& entry = patch.at[r][c];
      const int64_t i = query + patch_row() + r;
      entry = p.at[r][c] == 0 ? 0.0F : p.at[r][c] * (entry - delta[i]);
    });
    return patch;
  }

  /// Adds one tile of scores' share to the tile of the gradient that starts at `column`.
  template <AttentionOperand Operand>
  __device__ void add(TileMemory& memory, int64_t query, int64_t key, int64_t column, int columns,
                      Patch& sum) const {
    const auto [queries, keys] = head.extent(query, key);
    if constexpr (Operand == AttentionOperand::q) {
      add_product<false>(memory, d_scores(memory, query, key), head.k().from(key, column),
                         {queries, columns}, keys, sum);
    } else if constexpr (Operand == AttentionOperand::k) {
      add_product<true>(memory, d_scores(memory, query, key), head.q().from(query, column),
                        {keys, columns}, queries, sum);
    } else if constexpr (Operand == AttentionOperand::v) {
      Patch weights = probabilities(memory, query, key);
      head.apply_dropout(query, key, weights);
      add_product<true>(memory, weights, d_out().from(query, column), {keys, columns}, queries,
                        sum);
    } else {
      const Patch share = d_scores(memory, query, key);
      for_each_entry([&](int r, int c) { sum.at[r][c] += share.at[r][c]; });
    }
  }
};

template <AttentionOperand Operand, class Float, class Result>
__global__ void __launch_bounds__(kTileThreads, 1)
    general_gradient_kernel(const __grid_constant__ Attention shape,
                            const __grid_constant__ AttentionInputsOf<Float> inputs,
                            const __grid_constant__ AttentionGradientsOf<Float> gradients,
                            const __grid_constant__ GradientLayout<Result> layout) {
  __shared__ TileMemory memory;
  int64_t block = blockIdx.x;
  const int64_t column = take_index(block, layout.column_blocks()) * kTile;
  const int64_t row = take_index(block, layout.row_blocks()) * kTile;
  const Extent extent{tile_size(row, layout.rows), tile_size(column, layout.columns)};

  Matrix<Result> to = layout.matrix.from(row, column);
  Span queries{0, shape.queries};
  Span keys{0, shape.keys};
  constexpr bool kRowsAreKeys = Operand == AttentionOperand::k || Operand == AttentionOperand::v;
  (kRowsAreKeys ? keys : queries) = contributors(row, to.row_stride, layout.rows);
  if (Operand == AttentionOperand::bias) keys = contributors(column, to.column_stride, shape.keys);

  Patch sum{};
  for (int64_t summed = 0; summed < layout.batch.summed; ++summed) {
    const BackwardHead<Float> backward{
        shape, gradients, {shape, inputs, batch_offsets(shape, layout.strides, block, summed)}};
    for (int64_t query = queries.begin; query < queries.end; query += kTile) {
      const auto [first, limit] = backward.head.keys_of(query);
      for (int64_t key = first > keys.begin ? first : keys.begin; key < keys.end && key < limit;
           key += kTile) {
        backward.template add<Operand>(memory, query, key, column, extent.columns, sum);
      }
    }
  }
  if (Operand == AttentionOperand::q || Operand == AttentionOperand::k) {
    for_each_entry([&](int r, int c) { sum.at[r][c] *= shape.scale; });
  }
  to.data += batch_offsets(shape, layout.strides, block, 0).result;
  store(memory, sum, to, extent);
}

template <AttentionOperand Operand, class Float, class Result>
[[nodiscard]] cudaError_t general_gradient(const BackwardArguments<Float>& in,
                                           const AttentionStrides& strides, Matrix<Result> matrix,
                                           int64_t rows, int64_t columns, cudaStream_t stream) {
  const GradientLayout<Result> layout{strides, matrix, rows, columns,
                                      split_batch(in.shape, strides)};
  const Grid grid{layout.batch.owned * layout.row_blocks() * layout.column_blocks(), kTileThreads};
  return launch_grid(general_gradient_kernel<Operand, Float, Result>, grid, stream, in.shape,
                     in.inputs, in.gradients, layout);
}

/// A warp makes one query's delta.
template <class Float>
__global__ void __launch_bounds__(kTileThreads)
    delta_kernel(const __grid_constant__ BackwardArguments<Float> in) {
  const Attention& shape = in.shape;
  int64_t row = ((int64_t{blockIdx.x} * kTileThreads) + thread_index()) / kWarpSize;
  const int64_t query = take_index(row, shape.queries);
  if (row >= in.summed) return;
  const BatchOffsets at = batch_offsets(shape, AttentionStrides{}, 0, row);
  const Float* out = in.gradients.out + at.out + (query * shape.out.query);
  const Float* d_out = in.gradients.d_out + at.d_out + (query * shape.d_out.query);
  float delta = 0;
  for (int64_t j = thread_index() % kWarpSize; j < shape.value_depth; j += kWarpSize) {
    delta += widen(out[j]) * widen(d_out[j]);
  }
  delta = warp_reduce<kWarpSize>(delta, Sum());
  if (thread_index() % kWarpSize == 0) in.gradients.workspace[at.delta + query] = delta;
}

/// Leaves each query's delta in the workspace, for the bias's gradient too.
template <class Float>
[[nodiscard]] cudaError_t general_operand_gradients(BackwardArguments<Float> in,
                                                    cudaStream_t stream) {
  const Attention& shape = in.shape;
  in.summed = split_batch(shape, AttentionStrides{}).summed;
  const int64_t blocks = divide_up(in.summed * shape.queries, kTileThreads / kWarpSize);
  cudaError_t status = launch_grid(delta_kernel<Float>, {blocks, kTileThreads}, stream, in);
  if (status != cudaSuccess) return status;
  status = general_gradient<AttentionOperand::q>(
      in, shape.d_q, Matrix<Float>{in.gradients.d_q, shape.d_q.query, 1}, shape.queries,
      shape.depth, stream);
  if (status != cudaSuccess) return status;
  status = general_gradient<AttentionOperand::k>(in, shape.d_k,
                                                 Matrix<Float>{in.gradients.d_k, shape.d_k.key, 1},
                                                 shape.keys, shape.depth, stream);
  if (status != cudaSuccess) return status;
  return general_gradient<AttentionOperand::v>(in, shape.d_v,
                                               Matrix<Float>{in.gradients.d_v, shape.d_v.key, 1},
                                               shape.keys, shape.value_depth, stream);
}

template <class Float>
[[nodiscard]] cudaError_t general_bias_gradient(const BackwardArguments<Float>& in,
                                                cudaStream_t stream) {
  const AttentionStrides& strides = in.shape.d_bias;
  return general_gradient<AttentionOperand::bias>(
      in, strides, Matrix<float>{in.gradients.d_bias, strides.query, strides.key}, in.shape.queries,
      in.shape.keys, stream);
}

}  // namespace meshc::kernels::cuda
