#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Replaces each op by its local form under `layout`, which must be valid.
mlir::LogicalResult buildLocalFunction(named::FunctionOp function, const Layout& layout,
                                       bool isIntermediate);

}  // namespace meshc
