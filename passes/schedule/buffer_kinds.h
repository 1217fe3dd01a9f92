#pragma once

#include "passes/schedule/arena.h"

namespace meshc {

/// What a buffer counts as in the memory figure, given the values that it holds in turn.
BufferKind kindOf(llvm::ArrayRef<mlir::Value> held);

}  // namespace meshc
