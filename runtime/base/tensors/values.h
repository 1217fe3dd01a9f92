// Checks of values on the host.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace meshc::runtime {

/// The index of the first infinity or NaN, or else `count`.
inline int64_t find_non_finite(const float* values, int64_t count) {
  return std::find_if(values, values + count, [](float value) { return !std::isfinite(value); }) -
         values;
}

}  // namespace meshc::runtime
