#pragma once

#include "ir/named/ops.h"
#include "mlir/IR/SymbolTable.h"

#include "ir/loop/dialect.h.inc"
#define GET_OP_CLASSES
#include "ir/loop/ops.h.inc"

namespace meshc::loop {

/// An `arith.constant` of a float, integer or index type.
mlir::Value scalarConstant(mlir::ImplicitLocOpBuilder& b, mlir::Type type, double value);

}  // namespace meshc::loop
