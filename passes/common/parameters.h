#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The read of the variable whose entries `value` holds, in whatever precision and order: all of a
/// device's, those of a chunk or a layer, or those that a group has gathered.
named::ReadOp parameterBehind(mlir::Value value);

}  // namespace meshc
