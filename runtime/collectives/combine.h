// The arithmetic of reductions on the host.
#pragma once

#include <cstdint>

#include "runtime/program.h"

namespace meshc::runtime {

/// `total[i] = reduction(total[i], term[i])`. Integer sums wrap; max and min propagate NaN.
void combine(Type type, Reduction reduction, void* total, const void* term, int64_t count);

}  // namespace meshc::runtime
