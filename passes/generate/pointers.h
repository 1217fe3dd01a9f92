// How the host program names the arena's contents.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// `layer` is the C++ expression for the layer whose part of `value` is meant.
std::string pointerAt(mlir::Value value, llvm::StringRef layer);
inline std::string pointer(mlir::Value value) { return pointerAt(value, "layer"); }
std::string pointers(mlir::ValueRange values);

/// The runtime's name for the type of its elements.
std::string runtimeType(mlir::Value value);

}  // namespace meshc
