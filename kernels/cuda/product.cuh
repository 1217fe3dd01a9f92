// Matrix products of any shape, for those that cuBLASLt has no algorithm for.
#pragma once

#include <cstdint>

#include "kernels/cuda/tiles.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

template <class T>
__device__ Matrix<T> batch_member(T* data, MatrixStrides strides, int64_t index) {
  return {data + (index * strides.batch), strides.row, strides.column};
}

template <class In, class Out>
__global__ void __launch_bounds__(kTileThreads, 2)
    product_kernel(Product shape, const In* a, const In* b, Out* c, const Out* bias) {
  __shared__ TileMemory memory;
  int64_t block = blockIdx.x;
  const int64_t column = take_index(block, tile_count(shape.n)) * kTile;
  const int64_t row = take_index(block, tile_count(shape.m)) * kTile;
  const Extent extent{tile_size(row, shape.m), tile_size(column, shape.n)};
  Patch sum = multiply(memory, batch_member(a, shape.a, block).from(row, 0),
                       batch_member(b, shape.b, block).from(0, column), extent, shape.k);
  if (bias != nullptr) {
    for_each_entry([&](int r, int i) {
      const int64_t j = column + patch_column() + i;
      if (j < shape.n) sum.at[r][i] += widen(bias[j]);
    });
  }
  const Matrix<Out> result = batch_member(c, shape.c, block).from(row, column);
  if (shape.adds) {
    for_each_entry([&](int r, int i) {
      const int down = patch_row() + r, across = patch_column() + i;
      if (down < extent.rows && across < extent.columns)
        sum.at[r][i] += widen(result(down, across));
    });
  }
  store(memory, sum, result, extent);
}

/// `bias` may be null.
template <class In, class Out>
[[nodiscard]] cudaError_t product(const Product& shape, const In* a, const In* b, Out* c,
                                  const Out* bias, cudaStream_t stream) {
  const Grid grid{shape.batch * tile_count(shape.m) * tile_count(shape.n), kTileThreads};
  return launch_grid(product_kernel<In, Out>, grid, stream, shape, a, b, c, bias);
}

}  // namespace meshc::kernels::cuda
