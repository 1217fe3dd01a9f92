// What a buffer counts as in the memory figure.
#pragma once

#include "passes/schedule/arena.h"

namespace meshc {

/// Whatever the functions do with it.
BufferKind kindOf(named::VariableOp variable);

class BufferKinds {
 public:
  BufferKinds(named::FunctionOp function, const mlir::SymbolTable& symbols);

  /// Of the buffer that holds these values in turn.
  BufferKind of(llvm::ArrayRef<mlir::Value> held) const;

 private:
  bool isGradient(mlir::Value value) const;
  bool isShardOfAccumulator(mlir::Value value) const;

  const mlir::SymbolTable& symbols;
  /// The first loop over microbatches, if there is one.
  mlir::Operation* firstLoop = nullptr;
  bool hasGradients = false;
};

}  // namespace meshc
