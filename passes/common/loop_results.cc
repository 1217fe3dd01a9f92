#include "passes/common/loop_results.h"

#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

OpOperand* stackedInto(Value stack) {
  auto scan = stack.getDefiningOp<ScanOp>();
  if (!scan) return nullptr;
  const unsigned i = cast<OpResult>(stack).getResultNumber();
  return i < scan.getNumCarried() ? nullptr : &scan.getYield()->getOpOperand(i);
}

Location sourceLocationOf(Value value) {
  if (auto pipeline = value.getDefiningOp<spmd::PipelineOp>()) {
    return pipeline.getBody()->getArgument(cast<OpResult>(value).getResultNumber()).getLoc();
  }
  if (OpOperand* slice = stackedInto(value)) return rootOf(slice->get()).getLoc();
  return value.getLoc();
}

}  // namespace meshc
