// Products with so few rows that reading b takes most of their time. They read it once, where it
// lies. Their results do not depend on the number of threads.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

inline constexpr int64_t kMostThinRows = 32;
/// Of a, which one pass over a few lines of b serves.
inline constexpr int kPassRows = 4;

/// Some columns, and some of the depth, of one product.
struct ThinProduct {
  /// In f32. Each row is filled up with zeros to whole cache lines.
  const float* a;
  int64_t rows, a_stride;
  Factor b;
  Destination c;
};

struct ThinKernels {
  /// With more, packing b repays itself.
  int64_t most_rows;
  /// A task should have a multiple of these.
  int64_t columns;
  void (*widen_rows)(const Factor& a, float* rows);
  void (*multiply)(const ThinProduct& product);
  /// The parts lie one after another, with rows of whole cache lines.
  void (*add_parts)(float* sums, int64_t parts, int64_t rows, int64_t columns,
                    const Destination& c);
};

template <InstructionSet>
ThinKernels thin_kernels();

/// Does nothing, and returns false, unless the product is thin and its rows fit `scratch`.
bool multiply_if_thin(InstructionSet instructions, const Product& shape, const void* a,
                      const void* b, const Destination& c, std::span<float> scratch);

}  // namespace meshc::kernels::cpu
