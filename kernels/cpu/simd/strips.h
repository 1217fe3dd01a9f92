// Products of matrices small enough to stay in cache, a strip of rows at a time.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/tile_registers.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// A block of sums this large fills the registers but for a row of the right factor.
inline constexpr int64_t kBlockRows = kUsesTiles ? kSumsSide : 6, kBlockVectors = kRegisters / 8;

/// `columns`, rounded up to what a product reads and writes.
constexpr int64_t room_for(int64_t columns) {
  return round_up(columns, kUsesTiles ? kSumsSide : kLanes);
}

/// A left factor, in words. Only AMX needs its rows contiguous.
struct LeftFactor {
  const float* data;
  int64_t row_stride, word_stride;

  /// `term` is a multiple of kStepTerms.
  LeftFactor from(int64_t row, int64_t term = 0) const {
    return {data + row * row_stride + term / kTerms * word_stride, row_stride, word_stride};
  }
};

/// Packs `a` into `room`.
LeftFactor pack_left(const Factor& a, float* room);
/// Packs `b` into `room`, with a row for each word of its depth.
Tile pack_right(const Factor& b, float* room);

/// These two leave a factor where it is, if floats are words. It must be padded as if packed.
inline LeftFactor as_left(const Factor& a, float* room) {
  return kTerms == 1 ? LeftFactor{a.data.as<float>(), a.line_stride, a.depth_stride}
                     : pack_left(a, room);
}
inline Tile as_right(Tile b, int64_t depth, int64_t columns, float* room) {
  return kTerms == 1 ? b : pack_right({{b.data}, columns, depth, 1, b.stride}, room);
}

enum class Update : uint8_t { overwrite, add };

/// c = a b or c += a b, for at most kBlockRows rows. With AMX it reads and writes all of those, and
/// needs a TileScope. `b` and `c` have `room_for(columns)`.
template <Update kUpdate>
void multiply_strip(int64_t rows, int64_t columns, int64_t depth, LeftFactor a, Tile b, Tile c);

inline void scale_rows(Tile tile, int64_t rows, int64_t columns, float factor) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes) store(tile(i, j), factor * load(tile(i, j)));
  }
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
