#pragma once

#include "passes/common/mirrored_order.h"
#include "passes/common/renamed_dimensions.h"

namespace meshc {

/// Makes `function` hold one sequence, under all its `names`, in `order`. The attention ops
/// `balanced` must then be read in that order, and all else computes what it did.
///
/// An op that needs the true order gets its tensors gathered and put in it. If that would cost more
/// than it gains, nothing changes, and the result is false.
bool mirrorSequence(named::FunctionOp function, const llvm::DenseSet<DimensionKey>& names,
                    const MirroredOrder& order, llvm::ArrayRef<mlir::Operation*> balanced);

}  // namespace meshc
