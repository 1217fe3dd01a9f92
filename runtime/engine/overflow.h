// How a job reports values that f16 cannot hold.
#pragma once

#include <string>

#include "runtime/base/together.h"

namespace meshc::runtime {

inline constexpr const char* kF16Range = "f16's range, which ends at 65504";

/// The devices and the weights are still sound after it.
struct Overflow : CommonError {
  explicit Overflow(const std::string& when)
      : CommonError(when + ", a value of the model is over " + kF16Range +
                    "; rebuild with --precision bf16") {}
};

}  // namespace meshc::runtime
