#pragma once

#include "ir/named/ops.h"
#include "ir/named/padding.h"

namespace meshc {

/// The padding that the program asks for, and then what aligns its products for its target. A
/// dimension that cannot be padded exactly stays unaligned.
named::Padding planAlignedPadding(named::ProgramOp program);

}  // namespace meshc
