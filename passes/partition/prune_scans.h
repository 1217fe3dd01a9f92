#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Erases every op, carried value and stack that no effect of the program depends on.
void pruneScans(named::ProgramOp program);

}  // namespace meshc
