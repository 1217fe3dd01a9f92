#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Replaces each op by its local form under `layout`, which must be valid.
mlir::LogicalResult buildLocalProgram(named::ProgramOp program, const Layout& layout,
                                      bool isIntermediate);

}  // namespace meshc
