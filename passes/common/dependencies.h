#pragma once

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Operation.h"

namespace meshc {

/// What the ops inside `op` read from outside it.
llvm::SetVector<mlir::Value> capturesOf(mlir::Operation* op);
/// Its operands, and those.
llvm::SetVector<mlir::Value> readsOf(mlir::Operation* op);

/// `ops`, which lie at a function's top level, and every op there that they depend on.
llvm::DenseSet<mlir::Operation*> withDependencies(llvm::ArrayRef<mlir::Operation*> ops);

}  // namespace meshc
