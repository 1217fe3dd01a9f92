// Which rows --eval-fraction sets aside: evenly spaced ones, whatever the seed.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

#include "runtime/data/sources/source.h"

namespace meshc::runtime {

/// The training or the evaluation split of rows that are numbered from `first` in the whole data.
class Split {
 public:
  Split(double eval_fraction, Pass pass, int64_t first)
      : held_per_unit_(std::llround(eval_fraction * kUnit)),
        takes_held_(eval_fraction > 0 && pass != Pass::training),
        first_(first) {}

  /// How many of the rows [0, row) it has.
  int64_t before(int64_t row) const {
    const int64_t held = held_before(first_ + row) - held_before(first_);
    return takes_held_ ? held : row - held;
  }
  bool has(int64_t row) const { return before(row + 1) > before(row); }

 private:
  static constexpr int64_t kUnit = 1'000'000'000;

  int64_t held_before(int64_t row) const {
    return row / kUnit * held_per_unit_ + (row % kUnit * held_per_unit_ + kUnit / 2) / kUnit;
  }

  int64_t held_per_unit_;
  bool takes_held_;
  int64_t first_;
};

std::unique_ptr<Source> split_of(std::unique_ptr<Source> whole, const Split& split,
                                 const std::vector<Input>& inputs);

}  // namespace meshc::runtime
