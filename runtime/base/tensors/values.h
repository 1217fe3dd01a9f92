// Checks and rounds values on the host.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/halves.h"
#include "runtime/base/program.h"

namespace meshc::runtime {

/// The index of the first infinity or NaN, or else `count`.
inline int64_t find_non_finite(const float* values, int64_t count) {
  return std::find_if(values, values + count, [](float value) { return !std::isfinite(value); }) -
         values;
}

/// To bf16 or f16.
inline void round_to(Type type, const float* values, int64_t count, uint16_t* out) {
  if (type == Type::bf16) {
    std::transform(values, values + count, out, kernels::BrainFloat::narrow);
  } else {
    std::transform(values, values + count, out, kernels::Half::narrow);
  }
}

}  // namespace meshc::runtime
