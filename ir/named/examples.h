#pragma once

#include "ir/named/ops.h"

namespace meshc::named {

/// The scalars that count an evaluation's examples: in this batch, and in all the data.
inline constexpr llvm::StringLiteral kBatchExamples = "examples", kDataExamples = "data_examples";
/// Where the model reads its batch's size. `mask-padding-rows` makes it one of the two above.
inline constexpr llvm::StringLiteral kBatchSize = "batch_size";

inline Expr exampleCount(Builder& b, llvm::StringRef scalar) {
  return b(ScalarOp::create(b, NamedType::get(b.getI32Type(), {}), scalar));
}

/// The dimensions that count the inputs' examples; empty if no input has any.
inline Dims exampleDims(FunctionOp function) {
  for (InputOp input : function.getOps<InputOp>()) {
    if (input.getExampleRank() != 0) return Dims(dimsOf(input).take_front(input.getExampleRank()));
  }
  return {};
}

}  // namespace meshc::named
