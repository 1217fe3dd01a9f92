#include <algorithm>

#include "kernels/cpu/product_block.h"
#include "kernels/cpu/simd/tile.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

constexpr int kStripRows = kRegisters == 16 ? 6 : 8, kPanelVectors = kRegisters == 16 ? 2 : 3;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes, kLineFloats = 16;

/// Packs a factor whose lines are side by side, in groups of `kWidth` with zeros after the last.
template <int64_t kWidth>
void pack_side_by_side(const Factor& from, float* packed) {
  // Several steps at a time fill whole cache lines on both sides.
  constexpr int64_t kSteps = 8;
  const auto [data, lines, depth, line_stride, stride] = from;
  const int64_t whole = lines / kWidth * kWidth;
  for (int64_t first = 0; first < depth; first += kSteps) {
    const int64_t last = std::min(first + kSteps, depth);
    for (int64_t line = 0; line < whole; line += kWidth) {
      for (int64_t k = first; k < last; ++k) {
        const float* source = data + k * stride + line;
        float* to = packed + line * depth + k * kWidth;
        if constexpr (kWidth % kLanes == 0) {
          for (int64_t j = 0; j < kWidth; j += kLanes) store(to + j, load(source + j));
        } else {
          std::memcpy(to, source, kWidth * sizeof(float));
        }
      }
    }
    for (int64_t k = first; k < last && whole < lines; ++k) {
      float* to = packed + whole * depth + k * kWidth;
      std::fill_n(to, kWidth, 0.0F);
      std::copy_n(data + k * stride + whole, lines - whole, to);
    }
  }
}

void pack_columns(const Factor& b, float* packed) {
  if (b.line_stride == 1) return pack_side_by_side<kPanelColumns>(b, packed);
  for (int64_t column = 0; column < b.lines; column += kPanelColumns) {
    pack_transposed({b.data + column * b.line_stride, b.line_stride},
                    std::min(kPanelColumns, b.lines - column), b.depth,
                    {packed + column * b.depth, kPanelColumns});
  }
}

/// Asks for some memory a little at a time, so that the requests never queue up.
class Prefetcher {
 public:
  Prefetcher(const Stretches& memory, int64_t turns)
      : left_(memory), lines_a_turn_(memory.runs * (memory.length / kLineFloats + 1) / turns + 1) {}

  void lock_batch() {
    for (int64_t i = 0; i < lines_a_turn_ && left_.runs > 0 && left_.length > 0; ++i) {
      __builtin_prefetch(left_.data + done_, 0, 2);
      done_ += kLineFloats;
      if (done_ < left_.length) continue;
      done_ = 0;
      left_.data += left_.stride;
      --left_.runs;
    }
  }

 private:
  Stretches left_;
  int64_t lines_a_turn_, done_ = 0;
};

/// One strip of a times one panel of b.
struct Cell {
  const float *a, *b;
  int64_t a_stride, depth;
  Tile c;
  int64_t rows, columns;
  bool adds;
};

template <bool kPacked, int kRows, int kVectors>
[[gnu::noinline]] void multiply_cell(const Cell& cell) {
  const Tile c = cell.c;
  const int64_t columns = cell.columns, a_stride = kPacked ? 1 : cell.a_stride;
  for (int i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < kVectors * kLanes; j += kLineFloats) __builtin_prefetch(c[i] + j, 1);
    __builtin_prefetch(c[i] + columns - 1, 1);
  }
  Vector sums[kRows][kVectors] = {};
  const float *a = cell.a, *b = cell.b;
#pragma GCC unroll 8
  for (int64_t k = cell.depth; k > 0; --k, a += kPacked ? kStripRows : 1, b += kPanelColumns) {
    Vector right[kVectors];
    for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes);
    for (int i = 0; i < kRows; ++i) {
      const Vector left = broadcast(a[i * a_stride]);
      for (int j = 0; j < kVectors; ++j) sums[i][j] += left * right[j];
    }
  }
  const bool adds = cell.adds, is_whole = columns == kVectors * kLanes;
  float spare[kRows][kVectors * kLanes];
  const Tile to = is_whole ? c : Tile{spare[0], kVectors * kLanes};
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) {
      float* place = to[i] + j * kLanes;
      store(place, adds && is_whole ? load(place) + sums[i][j] : sums[i][j]);
    }
  }
  for (int i = 0; i < kRows && !is_whole; ++i) {
    for (int64_t j = 0; j < columns; ++j) c[i][j] = adds ? c[i][j] + spare[i][j] : spare[i][j];
  }
}

template <bool kPacked, int kRows = kStripRows, int kVectors = kPanelVectors>
void multiply_any_cell(const Cell& cell) {
  if constexpr (kRows > 1) {
    if (cell.rows < kRows) return multiply_any_cell<kPacked, kRows - 1, kVectors>(cell);
  }
  if constexpr (kVectors > 1) {
    if (padded(cell.columns) < kVectors * kLanes) {
      return multiply_any_cell<kPacked, kRows, kVectors - 1>(cell);
    }
  }
  multiply_cell<kPacked, kRows, kVectors>(cell);
}

/// A strip stays in the first cache while b streams from the second.
template <bool kPacked>
void multiply_strips(const BlockProduct& block) {
  const Factor& a = block.a;
  const int64_t stride = kPacked ? a.depth : a.line_stride;
  const int64_t panels = (block.columns + kPanelColumns - 1) / kPanelColumns;
  Prefetcher ahead(block.ahead, (a.lines + kStripRows - 1) / kStripRows * panels);
  for (int64_t row = 0; row < a.lines; row += kStripRows) {
    for (int64_t column = 0; column < block.columns; column += kPanelColumns) {
      ahead.lock_batch();
      multiply_any_cell<kPacked>({.a = a.data + row * stride,
                                  .b = block.b + column * a.depth,
                                  .a_stride = stride,
                                  .depth = a.depth,
                                  .c = Tile{block.c, block.c_stride}.from(row, column),
                                  .rows = std::min<int64_t>(kStripRows, a.lines - row),
                                  .columns = std::min(kPanelColumns, block.columns - column),
                                  .adds = block.adds});
    }
  }
}

void multiply(const BlockProduct& block) {
  block.a_is_packed ? multiply_strips<true>(block) : multiply_strips<false>(block);
}

}  // namespace
}  // namespace MESHC_SIMD

template <>
ProductKernels product_kernels<InstructionSet::MESHC_SIMD>() {
  using namespace MESHC_SIMD;
  return {kStripRows, kPanelColumns, pack_side_by_side<kStripRows>, pack_columns, multiply};
}

}  // namespace meshc::kernels::cpu
