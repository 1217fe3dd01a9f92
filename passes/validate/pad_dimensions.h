#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Records the sizes that `pad-dimensions` would choose now. A rename ties two dimensions' sizes
/// together, and a step and its evaluation must pad alike even if only one of them keeps it.
void pinPadding(named::ProgramOp program);

}  // namespace meshc
