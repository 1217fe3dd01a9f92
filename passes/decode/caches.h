// Gives each cache of a plan its size and its variables.
#pragma once

#include "passes/decode/decoding_plan.h"

namespace meshc {

// No user's dimension has a space in its name.
inline constexpr llvm::StringLiteral kNewTokens = "new token", kCachedBeams = "cached beam",
                                     kCachedPositions = "cached position", kKeyDepth = "key depth";

/// Returns how many positions of one sequence a call may write, so that no ring loses what the
/// first of them reads.
int64_t declareCaches(DecodedModel& model, mlir::SymbolTable& symbols);

/// A variable of the kind `cache`, in front of the model's function.
named::VariableOp declareCache(DecodedModel& model, mlir::SymbolTable& symbols,
                               llvm::StringRef name, named::NamedType type,
                               mlir::Location location);

}  // namespace meshc
