// Packing and products of matrices small enough to stay in cache.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/vector.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// A matrix whose rows are contiguous.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column = 0) const { return {(*this)[row] + column, stride}; }
};
using Tile = Rows<float>;

/// The left factor of a product is read an element at a time, so any strides will do.
struct LeftFactor {
  const float* data;
  int64_t row_stride, column_stride;
};

inline LeftFactor as_is(Tile tile) { return {tile.data, tile.stride, 1}; }
inline LeftFactor transposed(Tile tile) { return {tile.data, 1, tile.stride}; }

/// to = factor * from, with zeros up to whole vectors.
inline void pack(Rows<const float> from, int64_t rows, int64_t columns, float factor, Tile to) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < whole; j += kLanes) store(to[i] + j, factor * load(from[i] + j));
    if (whole == columns) continue;
    store(to[i] + whole, Vector{});
    for (int64_t j = whole; j < columns; ++j) to[i][j] = factor * from[i][j];
  }
}

inline void transpose_four_by_four(Rows<const float> from, Tile to) {
  const auto a = load<Quad>(from[0]), b = load<Quad>(from[1]);
  const auto c = load<Quad>(from[2]), d = load<Quad>(from[3]);
  const Quad ac_low = __builtin_shufflevector(a, c, 0, 4, 1, 5);
  const Quad ac_high = __builtin_shufflevector(a, c, 2, 6, 3, 7);
  const Quad bd_low = __builtin_shufflevector(b, d, 0, 4, 1, 5);
  const Quad bd_high = __builtin_shufflevector(b, d, 2, 6, 3, 7);
  store(to[0], __builtin_shufflevector(ac_low, bd_low, 0, 4, 1, 5));
  store(to[1], __builtin_shufflevector(ac_low, bd_low, 2, 6, 3, 7));
  store(to[2], __builtin_shufflevector(ac_high, bd_high, 0, 4, 1, 5));
  store(to[3], __builtin_shufflevector(ac_high, bd_high, 2, 6, 3, 7));
}

/// to = the transpose of from, which is rows x columns, with zeros up to whole vectors.
inline void pack_transposed(Rows<const float> from, int64_t rows, int64_t columns, Tile to) {
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t i = 0; i < whole_rows; i += 4) {
    for (int64_t j = 0; j < whole_columns; j += 4) {
      transpose_four_by_four(from.from(i, j), to.from(j, i));
    }
  }
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = j < whole_columns ? whole_rows : 0; i < padded(rows); ++i) {
      to[j][i] = i < rows ? from[i][j] : 0;
    }
  }
}

/// A block of sums this large fills the registers but for a row of the right factor.
inline constexpr int64_t kBlockRows = 6, kBlockVectors = kRegisters / 8;

enum class Update : uint8_t { overwrite, add };

template <Update kUpdate, int kRows, int kVectors>
void multiply_block(int64_t depth, LeftFactor a, Tile b, Tile c) {
  Vector sums[kRows][kVectors];
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = kUpdate == Update::add ? load(c[i] + j * kLanes) : Vector{};
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    Vector right[kVectors];
    for (int j = 0; j < kVectors; ++j) right[j] = load(b[k] + j * kLanes);
    for (int i = 0; i < kRows; ++i) {
      const Vector left = broadcast(a.data[i * a.row_stride + k * a.column_stride]);
      for (int j = 0; j < kVectors; ++j) sums[i][j] += left * right[j];
    }
  }
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) store(c[i] + j * kLanes, sums[i][j]);
  }
}

template <Update kUpdate, int kRows, int kVectors = kBlockVectors>
void multiply_columns(int64_t vectors, int64_t depth, LeftFactor a, Tile b, Tile c) {
  for (; vectors >= kVectors; vectors -= kVectors) {
    multiply_block<kUpdate, kRows, kVectors>(depth, a, b, c);
    b = b.from(0, kVectors * kLanes);
    c = c.from(0, kVectors * kLanes);
  }
  if constexpr (kVectors > 1) {
    if (vectors > 0) multiply_columns<kUpdate, kRows, kVectors / 2>(vectors, depth, a, b, c);
  }
}

/// c = a b or c += a b, for at most kBlockRows rows. `b` and `c` are padded to whole vectors.
template <Update kUpdate, int kRows = kBlockRows>
void multiply_strip(int64_t rows, int64_t columns, int64_t depth, LeftFactor a, Tile b, Tile c) {
  if (rows == kRows) {
    multiply_columns<kUpdate, kRows>(padded(columns) / kLanes, depth, a, b, c);
  } else if constexpr (kRows > 1) {
    multiply_strip<kUpdate, kRows - 1>(rows, columns, depth, a, b, c);
  }
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
