#pragma once

#include "ir/spmd/ops.h"
#include "mlir/IR/PatternMatch.h"

namespace meshc {

/// The summing all-reduce that gives `value`, if it could wait until `user`: nothing else reads it,
/// and it would not move into a loop.
inline spmd::AllReduceOp deferrableSum(mlir::Value value, mlir::Operation* user) {
  auto op = value.getDefiningOp<spmd::AllReduceOp>();
  const bool canWait = op && op.getReduction() == named::Reduction::sum && value.hasOneUse() &&
                       op->getBlock() == user->getBlock();
  return canWait ? op : nullptr;
}

/// linear(all_reduce(x)) becomes all_reduce(linear(x)).
inline void deferPast(spmd::AllReduceOp sum, mlir::Operation* linear,
                      mlir::RewriterBase& rewriter) {
  mlir::Operation* partial = rewriter.clone(*linear);
  partial->setOperand(0, sum.getX());
  rewriter.replaceOpWithNewOp<spmd::AllReduceOp>(linear, partial->getResultTypes(),
                                                 named::Reduction::sum, partial->getResult(0),
                                                 sum.getAxes());
}

}  // namespace meshc
