#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_ARRANGEOPERANDS
#include "passes/passes.h.inc"

namespace {

/// With fewer turns, or more rows for each, a copy saves less than it costs.
constexpr int64_t kFewestTurnsForCopy = 16, kMostRowsForCopy = 96;

/// A product with few rows is fastest if it sums along its matrix's memory. A scan that multiplies
/// by one matrix in every turn therefore gets a copy in that order.
void transposeSharedMatrix(EinsumOp product) {
  auto scan = dyn_cast<ScanOp>(product->getParentOp());
  if (!scan || scan.getKind() != LoopKind::time || scan.getDimension().size < kFewestTurnsForCopy)
    return;
  for (OpOperand& factor : product->getOpOperands().take_front(2)) {
    const DimsRef own = dimsOf(factor.get()), all = dimsOf(product),
                  other = dimsOf(product->getOperand(1 - factor.getOperandNumber()));
    const Dims kept = common(all, own), summed = common(without(other, all), own);
    if (factor.get().getParentBlock() == scan.getBody() || !common(kept, other).empty() ||
        numElements(without(all, own)) > std::min(kMostRowsForCopy, numElements(kept)) ||
        has(summed, own.back().name)) {
      continue;
    }
    named::Builder b(product.getLoc(), scan);
    return factor.set(denseCopy(b(factor.get()), join(kept, summed)));
  }
}

void arrange(Operation* op) {
  if (auto product = dyn_cast<EinsumOp>(op)) transposeSharedMatrix(product);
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
