#pragma once

#include "ir/spmd/ops.h"

namespace meshc {

/// The summing all-reduce that gives `value`, if it could wait until `user`: nothing else reads it,
/// and it would not move into a loop.
inline spmd::AllReduceOp deferrableSum(mlir::Value value, mlir::Operation* user) {
  auto op = value.getDefiningOp<spmd::AllReduceOp>();
  const bool canWait = op && op.getReduction() == named::Reduction::sum && value.hasOneUse() &&
                       op->getBlock() == user->getBlock();
  return canWait ? op : nullptr;
}

}  // namespace meshc
