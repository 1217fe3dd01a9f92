#include "kernels/cpu/simd/strips.h"

namespace meshc::kernels::cpu::MESHC_SIMD {
namespace {

template <Update kUpdate, int kRows, int kVectors>
void multiply_block(int64_t words, LeftFactor a, Tile b, Tile c) {
  Vector sums[kRows][kVectors];
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = kUpdate == Update::add ? load(c(i, j * kLanes)) : Vector{};
    }
  }
  for (int64_t k = 0; k < words; ++k) {
    Vector right[kVectors];
    for (int j = 0; j < kVectors; ++j) right[j] = load(b(k, j * kLanes));
    for (int i = 0; i < kRows; ++i) {
      const Vector left = broadcast(a.data[i * a.row_stride + k * a.word_stride]);
      for (int j = 0; j < kVectors; ++j) sums[i][j] = multiply_add(sums[i][j], left, right[j]);
    }
  }
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) store(c(i, j * kLanes), sums[i][j]);
  }
}

template <Update kUpdate, int kRows, int kVectors = kBlockVectors>
void multiply_columns(int64_t vectors, int64_t words, LeftFactor a, Tile b, Tile c) {
  for (; vectors >= kVectors; vectors -= kVectors) {
    multiply_block<kUpdate, kRows, kVectors>(words, a, b, c);
    b = b.from(0, kVectors * kLanes);
    c = c.from(0, kVectors * kLanes);
  }
  if constexpr (kVectors > 1) {
    if (vectors > 0) multiply_columns<kUpdate, kRows, kVectors / 2>(vectors, words, a, b, c);
  }
}

template <Update kUpdate, int kRows = kBlockRows>
void multiply_rows(int64_t rows, int64_t vectors, int64_t words, LeftFactor a, Tile b, Tile c) {
  if (rows == kRows) {
    multiply_columns<kUpdate, kRows>(vectors, words, a, b, c);
  } else if constexpr (kRows > 1) {
    multiply_rows<kUpdate, kRows - 1>(rows, vectors, words, a, b, c);
  }
}

}  // namespace

LeftFactor pack_left(const Factor& a, float* room) {
  const Tile to{room, padded(words_of(a.depth))};
  pack_words(a, to);
  return {room, to.stride, 1};
}

Tile pack_right(const Factor& b, float* room) {
  const Tile to{room, room_for(b.lines)};
  const int64_t words = words_of(b.depth);
  with_words(
      b, [&](auto from) { pack_transposed(from, b.lines, words, to); },
      [&](auto from) { pack(from, words, b.lines, to); });
  return to;
}

template <Update kUpdate>
void multiply_strip([[maybe_unused]] int64_t rows, int64_t columns, int64_t depth, LeftFactor a,
                    Tile b, Tile c) {
  const int64_t words = words_of(depth);
  if constexpr (kUsesTiles) {
    for (int64_t j = 0; j < columns; j += kSumsSide) {
      kUpdate == Update::add ? load_sums(c.from(0, j)) : zero_sums();
      for (int64_t k = 0; k < words; k += kTileSide) {
        add_step<false>({a.data + k, a.row_stride}, b.from(k, j).read_only());
      }
      store_sums(c.from(0, j));
    }
  } else {
    multiply_rows<kUpdate>(rows, parts_of(columns, kLanes), words, a, b, c);
  }
}

template void multiply_strip<Update::overwrite>(int64_t, int64_t, int64_t, LeftFactor, Tile, Tile);
template void multiply_strip<Update::add>(int64_t, int64_t, int64_t, LeftFactor, Tile, Tile);

}  // namespace meshc::kernels::cpu::MESHC_SIMD
