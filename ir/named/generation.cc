#include "ir/named/examples.h"

using namespace mlir;

namespace meshc::named {

LogicalResult GenerateOp::verify() {
  const Dims rows = exampleDims(getParentOp());
  auto isSequence = [&](Value x) {
    return !rows.empty() && covers(dimsOf(x), rows) && dimsOf(x).size() == rows.size() + 1;
  };
  const DimsRef logits = dimsOf(getLogits());
  if (isSequence(getTokens()) && (!getSource() || isSequence(getSource())) &&
      has(logits, getVocabAttr()) &&
      sameSet(replace(logits, getVocabAttr(), {}), dimsOf(getTokens()))) {
    return success();
  }
  return emitOpError("needs a sequence for each example, and logits for each of its tokens");
}

}  // namespace meshc::named
