// From a model's tensors back to its inputs.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The input that `value` is, in whatever order of dimensions. Null if it is none.
inline named::InputOp inputBehind(mlir::Value value) {
  auto reordered = value.getDefiningOp<named::BroadcastOp>();
  return (reordered ? reordered.getX() : value).getDefiningOp<named::InputOp>();
}

}  // namespace meshc
