#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The parameters' gradients, and the values that they are put together from by moving, adding and
/// scaling. The products and sums that give such a term are in the set, and their operands are not.
llvm::DenseSet<mlir::Value> gradientTerms(named::FunctionOp function);

}  // namespace meshc
