// The inputs of a function that decodes, which say where its new tokens belong.
#pragma once

#include "passes/decode/decoding_plan.h"

namespace meshc {

struct NewTokens {
  /// Each row has `count` tokens: consecutive ones of a prompt, or else one of each beam.
  NewTokens(named::Builder& b, DecodedModel& model, int64_t count, bool isPrompt,
            mlir::SymbolTable& symbols);

  /// An input of the runtime's, with the rows and then its `own` dimensions.
  named::Expr input(named::Builder& b, llvm::StringRef name, mlir::Type element,
                    named::DimsRef own) const;

  named::DimsRef rows;
  named::Dimension token;
  /// The rows and the tokens.
  named::Dims dims;
  mlir::Value ids;
  /// -1 for a token that is not there, and the same with 0 in its place.
  mlir::Value places, positions;
  /// Null if each row has the slot of its own place.
  mlir::Value slots;
  /// Null without a source.
  mlir::Value sourceLengths;
  /// For each token, the beam that it writes, and the one that holds each of its earlier positions.
  /// Null without beams.
  mlir::Value beams, lineage;
};

}  // namespace meshc
