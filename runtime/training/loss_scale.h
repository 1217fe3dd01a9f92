// The factor that keeps the gradients of an f16 program in range.
#pragma once

#include <algorithm>
#include <cstdint>

namespace meshc::runtime {

struct LossScale {
  static constexpr float kMost = 0x1p24F;
  static constexpr int64_t kStepsToDouble = 2000;

  float value = 0x1p16F;
  /// Steps since the value last changed.
  int64_t streak = 0;

  /// After an overflow. False if the value would fall below 1, where scaling is not to blame.
  bool halve() {
    if (value < 2) return false;
    *this = {.value = value / 2};
    return true;
  }

  void count_good_step() {
    if (++streak >= kStepsToDouble) *this = {.value = std::min(2 * value, kMost)};
  }
};

}  // namespace meshc::runtime
