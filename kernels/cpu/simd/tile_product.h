// One block of a product in AMX's registers.
#pragma once

#include <algorithm>

#include "kernels/cpu/simd/panels.h"
#include "kernels/cpu/simd/prefetcher.h"
#include "kernels/cpu/simd/tile_registers.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// Each step of a strip is contiguous, as each step of a panel is.
inline void pack_tile_rows(const Factor& a, float* packed) {
  const int64_t room = line_words(a.depth);
  pack_words(a, [=](int64_t line, int64_t k) {
    const int64_t row = line % kSumsSide;
    return packed + (line - row) * room + k * kSumsSide + row * kTileSide;
  });
}

/// The sums of one strip and panel. The vector unit writes them out while the next are computed.
class FinishedSums {
 public:
  void take(const Destination& where, int64_t rows, int64_t columns) {
    store_sums({sums_[0], kSumsSide});
    where_ = where;
    written_ = 0, rows_ = rows, columns_ = columns;
  }

  void write(int64_t most_rows) {
    const int64_t rows = std::min(most_rows, rows_ - written_);
    if (rows == 0) return;
    write_rows({sums_[written_], kSumsSide}, rows, columns_, where_.from(written_));
    written_ += rows;
  }

 private:
  alignas(kLineBytes) float sums_[kSumsSide][kSumsSide];
  Destination where_;
  int64_t written_ = 0, rows_ = 0, columns_ = 0;
};

/// The products are so fast that all memory must be asked for ahead: the next block of b, the next
/// strip of a, and the rows that the sums will go to.
inline void multiply_in_tiles(const BlockProduct& block) {
  const TileScope tiles;
  const int64_t words = words_of(block.a.depth), steps = words / kTileSide;
  const int64_t strip_steps = parts_of(block.columns, kSumsSide) * steps;
  const int64_t rows_a_step = parts_of(kSumsSide, steps);
  Prefetcher next_block(block.ahead, parts_of(block.a.lines, kSumsSide) * strip_steps);
  FinishedSums finished;
  for (int64_t row = 0; row < block.a.lines; row += kSumsSide) {
    const float* strip = block.packed_a + row * words;
    const int64_t rows = std::min(kSumsSide, block.a.lines - row);
    Prefetcher next_strip(Stretches::of({strip + kSumsSide * words}, 1, kSumsSide * words, 0),
                          strip_steps);
    for (int64_t column = 0; column < block.columns; column += kSumsSide) {
      const float* panel = block.b + column * words;
      const int64_t columns = std::min(kSumsSide, block.columns - column);
      const Destination where = block.c.from(row, column);
      Prefetcher results(Stretches::of(where.to.data, rows, columns, where.to.stride), steps);
      zero_sums();
      for (int64_t k = 0; k < words; k += kTileSide) {
        add_step<true>({strip + k * kSumsSide, kTileSide}, {panel + k * kSumsSide, kSumsSide});
        finished.write(rows_a_step);
        results.take_turn();
        next_strip.take_turn();
        next_block.take_turn();
      }
      finished.take(where, rows, columns);
    }
  }
  finished.write(kSumsSide);
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
