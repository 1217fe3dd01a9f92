#pragma once

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Operation.h"

namespace meshc {

/// What the ops inside `op` read from outside it.
llvm::SetVector<mlir::Value> capturesOf(mlir::Operation* op);
/// Its operands, and those.
llvm::SetVector<mlir::Value> readsOf(mlir::Operation* op);

/// The values that `use` goes into. Each value that a scan carries or stacks is followed by itself.
llvm::SmallVector<mlir::Value> flowsTo(mlir::OpOperand& use);
/// The uses that go into `value`.
llvm::SmallVector<mlir::OpOperand*> flowsFrom(mlir::Value value);
/// If `result` is what a scan carries out of its last layer, the body's argument for it.
mlir::Value carriedAs(mlir::Value result);
/// `sources`, and what they flow to by way of values that `passes` accepts.
llvm::DenseSet<mlir::Value> withDependents(
    mlir::ValueRange sources,
    llvm::function_ref<bool(mlir::Value)> passes = [](mlir::Value) { return true; });

/// `ops`, which lie at a program's top level, and every op there that they depend on.
llvm::DenseSet<mlir::Operation*> withDependencies(llvm::ArrayRef<mlir::Operation*> ops);

}  // namespace meshc
