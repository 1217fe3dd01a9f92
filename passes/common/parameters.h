#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// The parameter whose entries `value` holds, in whatever precision and order: all of a device's,
/// those of a chunk or a layer, or those that a group has gathered.
named::VariableOp parameterBehind(mlir::Value value);

}  // namespace meshc
