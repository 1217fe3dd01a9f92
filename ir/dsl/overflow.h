// An evaluation may turn an infinity into an argmax or a comparison, where nothing shows it.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Adds the output `overflow`, which is positive if an op that works in 16 bits, and that another
/// output needs, makes finite operands into a result that is not finite.
void reportOverflow(named::ProgramOp program);

}  // namespace meshc
