#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace meshc {

/// A name and a size.
using DimensionKey = std::pair<mlir::StringAttr, int64_t>;
/// Dimensions that are renamed to each other, and so must be padded and ordered alike.
using RenamedDimensions = llvm::EquivalenceClasses<DimensionKey>;
RenamedDimensions renamedDimensions(mlir::Operation* scope);

}  // namespace meshc
