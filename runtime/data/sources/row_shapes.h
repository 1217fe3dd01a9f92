// Which arrays suit one example of an input.
#pragma once

#include <fmt/format.h>

#include <span>
#include <vector>

#include "runtime/base/tensors/slice.h"

namespace meshc::runtime {

/// Beside several other axes, one of size 1, such as a gray image's color, may be anywhere or
/// absent.
inline bool fills_row(std::span<const int64_t> sizes, const Input& input) {
  std::vector<int64_t> given(sizes.begin(), sizes.end()), wanted;
  for (const Dimension& dimension : row_shape(input)) wanted.push_back(dimension.size);
  if (given == wanted) return true;
  std::erase(given, 1);
  std::erase(wanted, 1);
  return given == wanted && wanted.size() > 1;
}

/// As in "height=28, width=28".
inline std::string describe_row(const Input& input) {
  std::vector<std::string> axes;
  for (const Dimension& dimension : row_shape(input))
    axes.push_back(fmt::format("{}={}", dimension.name, dimension.size));
  return fmt::to_string(fmt::join(axes, ", "));
}

}  // namespace meshc::runtime
