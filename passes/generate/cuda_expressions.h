// Scalar ops as CUDA C++.
#pragma once

#include "ir/loop/ops.h"

namespace meshc {

/// An `index` is `Index`, which each kernel defines.
llvm::StringRef cudaType(mlir::Type type);
std::string cudaLiteral(mlir::Attribute value);
/// The value of an op of `arith` or `math`, or of a `loop.random`, from its operands' names.
std::string cudaExpression(mlir::Operation* op, llvm::SmallVector<std::string> x);

}  // namespace meshc
