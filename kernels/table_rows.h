// The shapes of the kernels with which a step trains only some rows of a table.
#pragma once

#include <cstdint>

namespace meshc::kernels {

/// The `kept` smallest of `count` ids, ascending. It overwrites a scratch of 2 * count keys.
struct Sort {
  int64_t count, kept;
};

/// table[ids[i]][:] = values[i][:] for i < count, on dense arrays. An id outside [0, rows) writes
/// nothing, and the others all differ.
struct RowWrite {
  int64_t count, rows, width;
};

}  // namespace meshc::kernels
