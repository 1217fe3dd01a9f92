// One block of a product in vector registers.

#include <algorithm>

#include "kernels/cpu/product_block.h"
#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/prefetcher.h"
#include "kernels/cpu/simd/tile_product.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

constexpr int kStripRows = kRegisters == 16 ? 6 : 8, kPanelVectors = kRegisters == 16 ? 2 : 3;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;

/// Rows that are contiguous stay so, and others are interleaved within their strip.
[[maybe_unused]] void pack_rows(const Factor& a, float* packed) {
  with_words(
      a,
      [&](auto from) { pack(from, a.lines, words_of(a.depth), Tile{packed, line_words(a.depth)}); },
      [&](auto from) { pack_side_by_side<kStripRows>(from, a.lines, a.depth, packed); });
}

/// One strip of a times one panel of b.
struct Cell {
  const float *a, *b;
  int64_t a_stride, words;
  Destination c;
  int64_t rows, columns;
};

template <bool kInterleaved, int kRows, int kVectors>
[[gnu::noinline]] void multiply_cell(const Cell& cell) {
  const auto [to, addend] = cell.c;
  const Stretches lines = Stretches::of(to.data, kRows, cell.columns, to.stride);
  for (int i = 0; i < kRows; ++i) {
    const std::byte* row = lines.data + i * lines.stride;
    for (int64_t j = 0; j < lines.length; j += kLineBytes) __builtin_prefetch(row + j, 1);
    __builtin_prefetch(row + lines.length - 1, 1);
  }
  Vector sums[kRows][kVectors] = {};
  const float *a = cell.a, *b = cell.b;
  const int64_t a_stride = kInterleaved ? 1 : cell.a_stride;
#pragma GCC unroll 8
  for (int64_t k = cell.words; k > 0; --k, a += kInterleaved ? kStripRows : 1, b += kPanelColumns) {
    Vector right[kVectors];
    for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes);
    for (int i = 0; i < kRows; ++i) {
      const Vector left = broadcast(a[i * a_stride]);
      for (int j = 0; j < kVectors; ++j) sums[i][j] = multiply_add(sums[i][j], left, right[j]);
    }
  }
  const bool is_direct = cell.columns == kVectors * kLanes && to.data.precision == Precision::f32 &&
                         addend.data.precision == Precision::f32;
  const bool adds = is_direct && addend.data.data != nullptr;
  float spare[kRows][kVectors * kLanes];
  const Tile out =
      is_direct ? Tile{to.data.as<float>(), to.stride} : Tile{spare[0], kVectors * kLanes};
  const Rows<const float> in{addend.data.as<float>(), addend.stride};
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) {
      store(out(i, j * kLanes), adds ? load(in(i, j * kLanes)) + sums[i][j] : sums[i][j]);
    }
  }
  if (!is_direct) write_rows(out.read_only(), kRows, cell.columns, cell.c);
}

template <bool kInterleaved, int kRows = kStripRows, int kVectors = kPanelVectors>
void multiply_any_cell(const Cell& cell) {
  if constexpr (kRows > 1) {
    if (cell.rows < kRows) return multiply_any_cell<kInterleaved, kRows - 1, kVectors>(cell);
  }
  if constexpr (kVectors > 1) {
    if (padded(cell.columns) < kVectors * kLanes) {
      return multiply_any_cell<kInterleaved, kRows, kVectors - 1>(cell);
    }
  }
  multiply_cell<kInterleaved, kRows, kVectors>(cell);
}

/// A strip stays in the first cache while b streams from the second.
template <bool kInterleaved>
void multiply_strips(const BlockProduct& block) {
  const int64_t rows = block.a.lines, room = line_words(block.a.depth);
  const Rows<const float> a =
      block.packed_a != nullptr ? Rows<const float>{block.packed_a, room}
                                : Rows<const float>{block.a.data.as<float>(), block.a.line_stride};
  Prefetcher ahead(block.ahead,
                   parts_of(rows, kStripRows) * parts_of(block.columns, kPanelColumns));
  for (int64_t row = 0; row < rows; row += kStripRows) {
    for (int64_t column = 0; column < block.columns; column += kPanelColumns) {
      ahead.take_turn();
      multiply_any_cell<kInterleaved>({.a = a[row],
                                       .b = block.b + column * room,
                                       .a_stride = a.stride,
                                       .words = words_of(block.a.depth),
                                       .c = block.c.from(row, column),
                                       .rows = std::min<int64_t>(kStripRows, rows - row),
                                       .columns = std::min(kPanelColumns, block.columns - column)});
    }
  }
}

[[maybe_unused]] void multiply(const BlockProduct& block) {
  block.a.depth_stride == 1 ? multiply_strips<false>(block) : multiply_strips<true>(block);
}

}  // namespace
}  // namespace MESHC_SIMD

template <>
ProductKernels product_kernels<InstructionSet::MESHC_SIMD>() {
  using namespace MESHC_SIMD;
  if constexpr (kUsesTiles) {
    return {kTerms,           kSumsSide,      kSumsSide,
            kMostBlockWords,  pack_tile_rows, pack_panels<kSumsSide>,
            multiply_in_tiles};
  } else {
    return {kTerms,        kStripRows,
            kPanelColumns, kMostBlockWords / 2,
            pack_rows,     pack_panels<kPanelColumns>,
            multiply};
  }
}

}  // namespace meshc::kernels::cpu
