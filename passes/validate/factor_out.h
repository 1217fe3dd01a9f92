#pragma once

#include "ir/spmd/ops.h"

namespace meshc {

/// Rewrites sum(a + t * b) as sum(a) + t * sum(b), for the scalar t that `use` reads and each sum
/// along `axis` that it goes into. Does nothing unless only linear ops lie between them.
void factorOutOfSums(mlir::OpOperand& use, int64_t axis);

}  // namespace meshc
