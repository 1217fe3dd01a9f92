#pragma once

#include "passes/schedule/arena.h"

namespace meshc {

/// What a buffer counts as in the memory figure, given the values that it holds in turn.
/// `firstLoop` is the program's first loop over microbatches, if it has one.
BufferKind kindOf(llvm::ArrayRef<mlir::Value> held, mlir::Operation* firstLoop);

}  // namespace meshc
