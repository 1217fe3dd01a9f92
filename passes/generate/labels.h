#pragma once

#include <string>

#include "mlir/IR/SymbolTable.h"

namespace meshc {

/// What a trace calls a scheduled op, as in "model.cc:12: einsum with w, giving Shape[io=32]".
std::string labelOf(mlir::Operation* op, const mlir::SymbolTable& symbols);

}  // namespace meshc
