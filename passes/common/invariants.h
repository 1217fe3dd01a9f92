#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Moves what is the same for every layer in front of its scan.
void hoistInvariants(named::FunctionOp function);

}  // namespace meshc
