// How the host program names the arena's contents.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

std::string pointer(mlir::Value value);
std::string pointers(mlir::ValueRange values);
/// Where `value` will lie when the index of `scan` has moved on by `turns`.
std::string pointerAhead(mlir::Value value, named::ScanOp scan, int64_t turns);

/// The runtime's name for the type of its elements.
std::string runtimeType(named::NamedType tensor);
inline std::string runtimeType(mlir::Value value) { return runtimeType(named::typeOf(value)); }

}  // namespace meshc
