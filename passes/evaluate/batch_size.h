// A model reads its batch's size as a C++ number, so `sum(x) / batch.size` records a constant.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Turns each constant that follows the batch's size into a formula of that size, for
/// `mask-padding-rows` to fill in, and marks the dimensions that grow with the batch. `record`
/// gives the function for a batch that many times as large, or null if the model has none.
void abstractBatchSize(named::FunctionOp function,
                       llvm::function_ref<named::FunctionOp(int64_t multiple)> record);

}  // namespace meshc
