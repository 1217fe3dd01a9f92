// Routed products. Rows are sorted by id, so that each expert's are one matrix. The grids suit any
// ids, and the blocks that the ids leave without work end at once.
#pragma once

#include <cstdint>

#include "kernels/cuda/block_product.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

inline constexpr int kRoutingThreads = 256;

/// Each expert's rows in their order, and then those of no expert.
struct SortedRows {
  SortedRows(const RoutedProduct& shape, int32_t* order)
      : rows(order), starts(order + shape.rows) {}

  int32_t *rows, *starts;
};

/// A block lists one expert's rows, of which each thread looks at a run.
template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    sort_rows_kernel(RoutedProduct shape, const int32_t* ids, SortedRows sorted) {
  __shared__ int32_t counts[kThreads];
  const int64_t expert = blockIdx.x, run = divide_up(shape.rows, kThreads),
                first = run * thread_index();
  const int64_t end = first + run < shape.rows ? first + run : shape.rows;
  const auto group_of = [&](int64_t row) {
    return ids[row] >= 0 && ids[row] < shape.experts ? ids[row] : shape.experts;
  };
  int32_t earlier = 0, own = 0;
  for (int64_t row = first; row < end; ++row) {
    earlier += group_of(row) < expert ? 1 : 0;
    own += group_of(row) == expert ? 1 : 0;
  }
  counts[thread_index()] = own;
  int32_t place = block_reduce<kThreads>(earlier, Sum());
  if (thread_index() == 0) sorted.starts[expert] = place;
  for (int thread = 0; thread < thread_index(); ++thread) place += counts[thread];
  for (int64_t row = first; row < end; ++row) {
    if (group_of(row) == expert) sorted.rows[place++] = static_cast<int32_t>(row);
  }
}

/// A block copies a row to its sorted place. If no expert takes it, it clears it in `result`, if
/// any.
template <class In, class Out>
__global__ void __launch_bounds__(kRoutingThreads)
    gather_rows_kernel(RoutedProduct shape, SortedRows sorted, const In* from, In* to,
                       int64_t width, Out* result) {
  const int64_t place = blockIdx.x, row = sorted.rows[place];
  if (place < sorted.starts[shape.experts]) {
#pragma unroll 8
    for (int64_t i = thread_index(); i < width; i += kRoutingThreads)
      to[(place * width) + i] = from[(row * width) + i];
  } else if (result != nullptr) {
    for (int64_t i = thread_index(); i < shape.outputs; i += kRoutingThreads)
      result[(row * shape.outputs) + i] = narrow<Out>(0.0F);
  }
}

template <class Block, class In, class Out>
__global__ void __launch_bounds__(Block::kThreads, 2)
    routed_product_kernel(RoutedProduct shape, SortedRows sorted, const In* x, const In* table,
                          Out* y) {
  __shared__ typename Block::Memory memory;
  int64_t tile = blockIdx.x, expert = 0;
  const int64_t column = take_index(tile, divide_up(shape.outputs, Block::kSide)) * Block::kSide;
  for (;; ++expert) {
    if (expert == shape.experts) return;
    const int64_t tiles =
        divide_up(sorted.starts[expert + 1] - sorted.starts[expert], Block::kSide);
    if (tile < tiles) break;
    tile -= tiles;
  }
  const int64_t first = sorted.starts[expert] + (tile * Block::kSide);
  const Matrix<const In> matrix{table + (expert * shape.table.batch), shape.table.row,
                                shape.table.column};
  Block::run(memory, {x + (first * shape.inputs), shape.inputs, 1}, matrix.from(0, column),
             {tile_size(first, sorted.starts[expert + 1], Block::kSide),
              tile_size(column, shape.outputs, Block::kSide)},
             static_cast<int>(shape.inputs), [&](int i, int j, float sum) {
               y[(sorted.rows[first + i] * shape.outputs) + column + j] = narrow<Out>(sum);
             });
}

template <class Block, class In>
__global__ void __launch_bounds__(Block::kThreads, 2)
    routed_outer_product_kernel(RoutedProduct shape, SortedRows sorted, const In* x, const In* y,
                                float* table) {
  __shared__ typename Block::Memory memory;
  int64_t expert = blockIdx.x;
  const int64_t column = take_index(expert, divide_up(shape.outputs, Block::kSide)) * Block::kSide;
  const int64_t row = take_index(expert, divide_up(shape.inputs, Block::kSide)) * Block::kSide;
  const int64_t first = sorted.starts[expert];
  float* tile = table + (((expert * shape.inputs) + row) * shape.outputs) + column;
  Block::run(
      memory, {x + (first * shape.inputs) + row, 1, shape.inputs},
      {y + (first * shape.outputs) + column, shape.outputs, 1},
      {tile_size(row, shape.inputs, Block::kSide), tile_size(column, shape.outputs, Block::kSide)},
      sorted.starts[expert + 1] - sorted.starts[expert],
      [&](int i, int j, float sum) { tile[(i * shape.outputs) + j] = sum; });
}

inline bool suits_tensor_cores(const RoutedProduct& shape) {
  const MatrixStrides& table = shape.table;
  const int64_t pitch = table.column == 1 ? table.row : table.column;
  return (shape.inputs | shape.outputs | table.batch | pitch) % 8 == 0 && table.alignment % 16 == 0;
}

/// Sorts the rows, and copies those of `x`.
template <class In, class Out>
[[nodiscard]] cudaError_t route_rows(const RoutedProduct& shape, const int32_t* ids,
                                     SortedRows sorted, const In* x, In* sorted_x, Out* result,
                                     cudaStream_t stream) {
  const cudaError_t status =
      launch_grid(sort_rows_kernel<kRoutingThreads>, {shape.experts + 1, kRoutingThreads}, stream,
                  shape, ids, sorted);
  if (status != cudaSuccess) return status;
  return launch_grid(gather_rows_kernel<In, Out>, {shape.rows, kRoutingThreads}, stream, shape,
                     sorted, x, sorted_x, shape.inputs, result);
}

template <class In, class Out>
[[nodiscard]] cudaError_t routed_product(const RoutedProduct& shape, const int32_t* ids,
                                         const In* x, const In* table, Out* y, int32_t* order,
                                         In* sorted_x, cudaStream_t stream) {
  const SortedRows sorted(shape, order);
  if (const cudaError_t status = route_rows(shape, ids, sorted, x, sorted_x, y, stream))
    return status;
  const auto multiply = [&]<class Block>(Block) {
    const int64_t tiles =
        ((shape.rows / Block::kSide) + shape.experts) * divide_up(shape.outputs, Block::kSide);
    return launch_grid(routed_product_kernel<Block, In, Out>, {tiles, Block::kThreads}, stream,
                       shape, sorted, static_cast<const In*>(sorted_x), table, y);
  };
  if constexpr (kHasTensorCores && sizeof(In) == 2) {
    if (suits_tensor_cores(shape)) {
      return shape.table.column == 1 ? multiply(TensorBlock<In, true, false>())
                                     : multiply(TensorBlock<In, true, true>());
    }
  }
  return multiply(GeneralBlock<In>());
}

template <class In>
[[nodiscard]] cudaError_t routed_outer_product(const RoutedProduct& shape, const int32_t* ids,
                                               const In* x, float* table, const In* y,
                                               int32_t* order, In* sorted_x, In* sorted_y,
                                               cudaStream_t stream) {
  const SortedRows sorted(shape, order);
  In* const no_result = nullptr;
  if (const cudaError_t status = route_rows(shape, ids, sorted, x, sorted_x, no_result, stream))
    return status;
  if (const cudaError_t status =
          launch_grid(gather_rows_kernel<In, In>, {shape.rows, kRoutingThreads}, stream, shape,
                      sorted, y, sorted_y, shape.outputs, no_result))
    return status;
  const auto multiply = [&]<class Block>(Block) {
    const int64_t tiles = shape.experts * divide_up(shape.inputs, Block::kSide) *
                          divide_up(shape.outputs, Block::kSide);
    return launch_grid(routed_outer_product_kernel<Block, In>, {tiles, Block::kThreads}, stream,
                       shape, sorted, static_cast<const In*>(sorted_x),
                       static_cast<const In*>(sorted_y), table);
  };
  if constexpr (kHasTensorCores && sizeof(In) == 2) {
    if (suits_tensor_cores(shape)) return multiply(TensorBlock<In, false, false>());
  }
  return multiply(GeneralBlock<In>());
}

}  // namespace meshc::kernels::cuda
