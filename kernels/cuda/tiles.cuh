// Products in f32 of tiles of up to 64 x 64, computed by a block of 256 threads. A tile of results
// lives in registers, a 4 x 4 patch to a thread; operands pass through shared memory.
//
// The whole block calls each function that takes a TileMemory. Those begin with a barrier, so
// they may follow each other in any order.
#pragma once

#include <cstdint>

#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/grid.cuh"

namespace meshc::kernels::cuda {

inline constexpr int kTile = 64;
inline constexpr int kPatch = 4;
/// This many neighbouring lanes share the rows of their patches.
inline constexpr int kPatchesPerRow = kTile / kPatch;
inline constexpr int kTileThreads = kPatchesPerRow * kPatchesPerRow;

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride, column_stride;

  __device__ T& operator()(int64_t row, int64_t column) const {
    return data[(row * row_stride) + (column * column_stride)];
  }
  __device__ Matrix from(int64_t row, int64_t column) const {
    return {data + (row * row_stride) + (column * column_stride), row_stride, column_stride};
  }
  __device__ Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// The part of a tile that is in use.
struct Extent {
  int rows, columns;
};

struct Patch {
  float at[kPatch][kPatch];
};

/// The padding keeps rows aligned for 16-byte accesses and spreads a column over the banks.
struct alignas(float4) SharedTile {
  float at[kTile][kTile + kPatch];
};

/// Both operands have the contracted index first.
struct TileMemory {
  SharedTile left, right;
};

__host__ __device__ constexpr int64_t tile_count(int64_t size) { return divide_up(size, kTile); }

/// How much of the tile that starts at `first` lies below `size`.
__device__ inline int tile_size(int64_t first, int64_t size, int side = kTile) {
  return size - first < side ? static_cast<int>(size - first) : side;
}

__device__ inline int patch_row() { return thread_index() / kPatchesPerRow * kPatch; }
__device__ inline int patch_column() { return thread_index() % kPatchesPerRow * kPatch; }

/// Calls `visit(r, c)` for a patch's entries, unrolled so that patches stay in registers.
template <class Visit>
__device__ void for_each_entry(Visit visit) {
#pragma unroll
  for (int r = 0; r < kPatch; ++r) {
#pragma unroll
    for (int c = 0; c < kPatch; ++c) visit(r, c);
  }
}

/// Copies rows into shared memory, padded with zeros to full width. Where the columns are the
/// contiguous side, a warp reads four runs of eight: whole 32-byte sectors, bound for 32 banks.
template <class Entry>
__device__ void stage_entries(SharedTile& tile, bool row_major, Extent extent, Entry entry) {
  constexpr int kRun = 8;
  constexpr int kBand = kRun * kTile;
  const int end = (extent.rows + kRun - 1) / kRun * kBand;
#pragma unroll 4
  for (int i = thread_index(); i < end; i += kTileThreads) {
    const int row = row_major ? i / kTile : (i / kBand * kRun) + (i % kRun);
    const int column = row_major ? i % kTile : i / kRun % kTile;
    tile.at[row][column] = row < extent.rows && column < extent.columns ? entry(row, column) : 0.0F;
  }
}

template <class Float>
__device__ void stage(SharedTile& tile, Matrix<const Float> from, Extent extent) {
  stage_entries(tile, from.column_stride == 1, extent,
                [&](int row, int column) { return widen(from(row, column)); });
}

__device__ inline void stage(SharedTile& tile, const Patch& patch) {
#pragma unroll
  for (int r = 0; r < kPatch; ++r) {
    *reinterpret_cast<float4*>(&tile.at[patch_row() + r][patch_column()]) =
        float4{patch.at[r][0], patch.at[r][1], patch.at[r][2], patch.at[r][3]};
  }
}

__device__ inline void stage_transposed(SharedTile& tile, const Patch& patch) {
#pragma unroll
  for (int c = 0; c < kPatch; ++c) {
    *reinterpret_cast<float4*>(&tile.at[patch_column() + c][patch_row()]) =
        float4{patch.at[0][c], patch.at[1][c], patch.at[2][c], patch.at[3][c]};
  }
}

__device__ inline void add_staged_product(const TileMemory& memory, Extent extent, int inner,
                                          Patch& sum) {
  __syncthreads();
  if (patch_row() >= extent.rows || patch_column() >= extent.columns) return;
#pragma unroll 8
  for (int i = 0; i < inner; ++i) {
    const float4 a = *reinterpret_cast<const float4*>(&memory.left.at[i][patch_row()]);
    const float4 b = *reinterpret_cast<const float4*>(&memory.right.at[i][patch_column()]);
    const float left[] = {a.x, a.y, a.z, a.w};
    const float right[] = {b.x, b.y, b.z, b.w};
    for_each_entry([&](int r, int c) { sum.at[r][c] += left[r] * right[c]; });
  }
}

/// The tile a b, contracted over any length.
template <class Float>
__device__ Patch multiply(TileMemory& memory, Matrix<const Float> a, Matrix<const Float> b,
                          Extent extent, int64_t length) {
  Patch sum{};
  for (int64_t first = 0; first < length; first += kTile) {
    const int inner = tile_size(first, length);
    __syncthreads();
    stage(memory.left, a.from(0, first).transposed(), {inner, extent.rows});
    stage(memory.right, b.from(first, 0), {inner, extent.columns});
    add_staged_product(memory, extent, inner, sum);
  }
  return sum;
}

/// Adds a b, or with `Transpose` the transpose of a times b, to the tile `sum`.
template <bool Transpose, class Float>
__device__ void add_product(TileMemory& memory, const Patch& a, Matrix<const Float> b,
                            Extent extent, int inner, Patch& sum) {
  __syncthreads();
  if constexpr (Transpose) {
    stage(memory.left, a);
  } else {
    stage_transposed(memory.left, a);
  }
  stage(memory.right, b, {inner, extent.columns});
  add_staged_product(memory, extent, inner, sum);
}

/// Writes a tile row by row. A side whose stride is 0 gets the sum along it.
template <class Float>
__device__ void store(TileMemory& memory, const Patch& patch, Matrix<Float> to, Extent extent) {
  __syncthreads();
  stage(memory.left, patch);
  __syncthreads();
  const Extent summed{to.row_stride == 0 ? extent.rows : 1,
                      to.column_stride == 0 ? extent.columns : 1};
  const int column = thread_index() % kTile;
  if (column + summed.columns > extent.columns) return;
  for (int row = thread_index() / kTile; row + summed.rows <= extent.rows;
       row += kTileThreads / kTile) {
    float sum = 0;
    for (int r = 0; r < summed.rows; ++r) {
      for (int c = 0; c < summed.columns; ++c) sum += memory.left.at[row + r][column + c];
    }
    to(row, column) = narrow<Float>(sum);
  }
}

}  // namespace meshc::kernels::cuda
