#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Turns `sum(x * c)` over the examples into `sum(x) * c`, where `c` is the batch's size or is
/// reduced over its examples. Weights that are normalised before the sum are then the whole data's.
void hoistFactors(named::FunctionOp function);

}  // namespace meshc
