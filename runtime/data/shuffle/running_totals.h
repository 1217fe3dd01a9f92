// Numbers things through a sequence of parts, such as the rows of several files.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace meshc::runtime {

class RunningTotals {
 public:
  struct Place {
    int64_t part, index;
  };

  /// Appends a part, which may be empty.
  void add(int64_t size) { before_.push_back(total() + size); }

  int64_t parts() const { return std::ssize(before_) - 1; }
  int64_t total() const { return before_.back(); }
  /// Also of the part after the last.
  int64_t before(int64_t part) const { return before_[part]; }
  /// `number` is below the total.
  Place locate(int64_t number) const {
    const auto start = std::ranges::upper_bound(before_, number) - 1;
    return {start - before_.begin(), number - *start};
  }

 private:
  std::vector<int64_t> before_{0};
};

}  // namespace meshc::runtime
