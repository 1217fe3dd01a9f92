// Attributes that the language leaves beside a program's ops.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace meshc::named {

/// Of an evaluation: the place of an op from which the padding rows of a short batch cannot be
/// kept.
inline constexpr llvm::StringLiteral kMixesRows = "mixes_rows";
/// Of a program: the dimensions of all the model's stacks, including any that it has no use for.
inline constexpr llvm::StringLiteral kStackDims = "stack_dims";
/// Of a prediction's output: its sizes before padding and partitioning.
inline constexpr llvm::StringLiteral kPredictionSizes = "sizes";
/// Of a prediction's output: the names of the inputs that it is computed from.
inline constexpr llvm::StringLiteral kPredictionInputs = "inputs";
/// Of a program: the optimizer's default for --epsilon, if it has its own.
inline constexpr llvm::StringLiteral kDefaultEpsilon = "default_epsilon";
/// Of an evaluation's module that has settings: a digest of the formula that training minimizes.
inline constexpr llvm::StringLiteral kLossDigest = "named.loss_digest";

/// On a variable: for each other name that files may give it, the remedy if the two differ.
inline constexpr llvm::StringLiteral kTiedNames = "tied_names";

}  // namespace meshc::named
