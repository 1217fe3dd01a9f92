// Tells whether two recordings, made in different processes, compute a value alike.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Covers the ops behind `value` and no others. Parameters and inputs count by name and type alone.
uint64_t digestOf(named::FunctionOp function, mlir::Value value);

}  // namespace meshc
