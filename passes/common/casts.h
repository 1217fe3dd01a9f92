// Between f32 and the 16-bit types.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The 16-bit tensor that `value` is a cast of, if any.
mlir::Value widenedFrom(mlir::Value value);

inline named::Expr widen(named::Expr x) { return convert(x, x.b->getF32Type()); }
/// A layer's part of a stacked parameter comes from one cast of the whole, outside the scan.
named::Expr narrow(named::Expr x, mlir::Type element);

/// Its op gives `result` in `element`, and its users read it cast back.
void changeResultType(mlir::Value result, mlir::Type element);

bool isLayerOfParameter(mlir::Value value);

}  // namespace meshc
