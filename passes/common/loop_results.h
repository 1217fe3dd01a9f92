// What the results of scans and pipelines are made of.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// What each layer yields for `stack`, or null if that is no stack of a scan's results.
mlir::OpOperand* stackedInto(mlir::Value stack);

/// Where the model computes what `value` holds. A loop may only collect its results.
mlir::Location sourceLocationOf(mlir::Value value);

}  // namespace meshc
