// The seam between a product's division into blocks and its vector code for one block.
#pragma once

#include <cstdint>

#include "kernels/cpu/instruction_set.h"

namespace meshc::kernels::cpu {

/// A factor of a product as lines of `depth` terms: a's rows, or b's columns. One stride is 1.
struct Factor {
  const float* data;
  int64_t lines, depth;
  int64_t line_stride, depth_stride;

  Factor part(int64_t first_line, int64_t count) const {
    return {data + first_line * line_stride, count, depth, line_stride, depth_stride};
  }
};

/// `runs` stretches of `length` floats, `stride` apart.
struct Stretches {
  const float* data;
  int64_t runs, length, stride;
};

/// c = a b, or c += a b.
struct BlockProduct {
  /// Either its rows are contiguous, or it is the result of `pack_rows`.
  Factor a;
  bool a_is_packed;
  /// The result of `pack_columns`.
  const float* b;
  float* c;
  int64_t columns, c_stride;
  bool adds;
  /// What to fetch into the cache meanwhile.
  Stretches ahead;
};

struct ProductKernels {
  /// The sums that fit in the registers: a strip of a's rows times a panel of b's columns.
  int64_t strip_rows, panel_columns;
  /// Lays out each strip, whose depth must not be contiguous, a step of depth after another.
  void (*pack_rows)(const Factor& a, float* packed);
  /// Lays out each panel likewise.
  void (*pack_columns)(const Factor& b, float* packed);
  void (*multiply)(const BlockProduct& block);
};

template <InstructionSet>
ProductKernels product_kernels();

}  // namespace meshc::kernels::cpu
