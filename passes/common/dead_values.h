#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Erases every op, carried value and stack that no effect of the function depends on.
void eraseDeadValues(named::FunctionOp function);

}  // namespace meshc
