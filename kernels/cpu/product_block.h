// The seam between a product's division into blocks and its vector code for one block.
#pragma once

#include <cstdint>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/instruction_set.h"

namespace meshc::kernels::cpu {

/// `runs` stretches of `length` bytes, `stride` apart.
struct Stretches {
  const std::byte* data;
  int64_t runs, length, stride;

  static Stretches of(ConstElements first, int64_t runs, int64_t length, int64_t stride) {
    const int64_t bytes = bytes_of(first.precision);
    return {first.as<std::byte>(), runs, length * bytes, stride * bytes};
  }
};

struct BlockProduct {
  Factor a;
  /// The result of `pack_rows`. Only f32 with contiguous rows goes without.
  const float* packed_a;
  /// The result of `pack_columns`.
  const float* b;
  int64_t columns;
  Destination c;
  /// What to fetch into the cache meanwhile.
  Stretches ahead;
};

/// Factors are packed as words of 32 bits, each with one term or with two of bf16.
struct ProductKernels {
  /// What a line of this depth takes when it is packed.
  int64_t words_of(int64_t depth) const { return round_up(parts_of(depth, terms), kLineFloats); }

  int64_t terms;
  /// The sums that fit in the registers: a strip of a's rows times a panel of b's columns.
  int64_t strip_rows, panel_columns;
  /// How much of b should stay in a core's second cache.
  int64_t block_words;
  /// These lay out one strip or panel after another.
  void (*pack_rows)(const Factor& a, float* packed);
  void (*pack_columns)(const Factor& b, float* packed);
  void (*multiply)(const BlockProduct& block);
};

inline constexpr int64_t kMostBlockWords = 1 << 17;

template <InstructionSet>
ProductKernels product_kernels();

}  // namespace meshc::kernels::cpu
