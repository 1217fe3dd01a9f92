// What values are computed from. Each value that a scan carries or stacks is followed by itself.
#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/DenseSet.h"

namespace meshc::named {

/// The op in its own block that alone reads `value`, if that is an `Op`.
template <class Op>
Op soleUser(mlir::Value value) {
  auto user = value.hasOneUse() ? llvm::dyn_cast<Op>(*value.user_begin()) : nullptr;
  return user && user->getBlock() == value.getParentBlock() ? user : nullptr;
}

/// Those within `root`, as they are now, for a rewrite to go through.
template <class Op>
llvm::SmallVector<Op> allOps(mlir::Operation* root) {
  llvm::SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// The values that `use` goes into.
llvm::SmallVector<mlir::Value> flowsTo(mlir::OpOperand& use);
/// The uses that go into `value`.
llvm::SmallVector<mlir::OpOperand*> flowsFrom(mlir::Value value);
/// If `result` is what a scan carries out of its last layer, the body's argument for it.
mlir::Value carriedAs(mlir::Value result);
llvm::SmallVector<mlir::Value> outputsOf(FunctionOp function);

/// `sources`, and what they flow to by way of values that `passes` accepts.
llvm::DenseSet<mlir::Value> withDependents(
    mlir::ValueRange sources,
    llvm::function_ref<bool(mlir::Value)> passes = [](mlir::Value) { return true; });
/// `results`, and what flows to them, looking behind only those values that `opens` accepts.
llvm::DenseSet<mlir::Value> withSources(
    mlir::ValueRange results,
    llvm::function_ref<bool(mlir::Value)> opens = [](mlir::Value) { return true; });

}  // namespace meshc::named
