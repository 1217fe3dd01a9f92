#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_ARRANGEOPERANDS
#include "passes/passes.h.inc"

namespace {

void arrange(Operation* op) {
  if (auto call = dyn_cast<LibraryCall>(op)) {
    call.arrangeOperands();
  } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
    if (!viewStrides(reshape)) copyOperand(reshape.getXMutable(), dimsOf(reshape.getX()));
  } else if (spmd::isCollective(op) || op->getNumRegions() != 0 ||
             isa<YieldOp, spmd::FinishOp, AssignOp, OutputOp>(op)) {
    // A pipeline holds nothing but tasks.
    named::Builder b(isa<spmd::TaskOp>(op) ? op->getParentOp() : op);
    for (OpOperand& operand : op->getOpOperands()) {
      if (!isDense(operand.get())) operand.set(denseCopy(b(operand.get()), dimsOf(operand.get())));
    }
  }
}

struct ArrangeOperandsPass : impl::ArrangeOperandsBase<ArrangeOperandsPass> {
  void runOnOperation() override {
    // In program order, since a view's strides depend on the views before it.
    getOperation().walk(arrange);
  }
};

}  // namespace
}  // namespace meshc
