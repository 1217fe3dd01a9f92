// Consecutive elements.
#pragma once

#include <algorithm>
#include <cstdint>

namespace meshc::runtime {

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }

  /// One of `parts` ranges of nearly equal sizes that together cover this.
  Range part(int64_t index, int64_t parts) const {
    const auto start = [&](int64_t i) {
      return begin + i * (size() / parts) + std::min(i, size() % parts);
    };
    return {start(index), start(index + 1)};
  }
};

}  // namespace meshc::runtime
