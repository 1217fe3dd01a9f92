// The arithmetic of reductions on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/base/program.h"

namespace meshc::runtime {

/// A buffer is cut into pieces at multiples of this, and so never within an element.
inline constexpr int64_t kCacheLine = 64;

/// Reduces, in order, the `count` elements that lie `offset` bytes into each term. `out` may be one
/// of those ranges. Integer sums wrap, max and min propagate NaN, and 16-bit floats are reduced in
/// f32 and rounded once.
void combine(Type type, Reduction reduction, std::span<const std::byte* const> terms,
             int64_t offset, void* out, int64_t count);

}  // namespace meshc::runtime
