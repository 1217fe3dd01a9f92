#include "ir/named/dataflow.h"
#include "passes/common/sums.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_BATCHSCANSUMS
#include "passes/passes.h.inc"

namespace {

/// `factor` before any reshapes, which a stack can undergo just as well.
Value beforeReshapes(Value factor) {
  auto view = factor.getDefiningOp<ReshapeOp>();
  return view && view.getX().getParentBlock() == factor.getParentBlock()
             ? beforeReshapes(view.getX())
             : factor;
}

/// The operand or result of `scan` whose slices are `value`, if there is one.
Value stackOf(ScanOp scan, Value value) {
  for (const auto [slice, stack] : llvm::zip(scan.getSlices(), scan.getStacks())) {
    if (slice == value) return stack;
  }
  for (OpOperand& use : scan.getYield()->getOpOperands().drop_front(scan.getNumCarried())) {
    if (use.get() == value) return scan.getResult(use.getOperandNumber());
  }
  return nullptr;
}

/// The op that `term` is, in whatever order of dimensions, if that is worth taking out of `scan`: a
/// product, or a sum of what is stacked anyway.
Operation* batchableBehind(ScanOp scan, Value term) {
  Operation* op = term.getDefiningOp();
  if (op == nullptr || !term.hasOneUse() || op->getBlock() != scan.getBody()) return nullptr;
  if (auto order = dyn_cast<BroadcastOp>(op)) return batchableBehind(scan, order.getX());
  if (auto sum = dyn_cast<ReduceOp>(op)) {
    const bool isStacked = stackOf(scan, beforeReshapes(sum.getX())) != nullptr;
    return isStacked && sum.getReduction() == Reduction::sum ? op : nullptr;
  }
  auto isStackable = [&](Value factor) {
    return factor.getParentBlock() == scan.getBody() && dimsOf(factor).size() < kMaxTensorRank;
  };
  return isa<EinsumOp>(op) && llvm::all_of(op->getOperands(), isStackable) ? op : nullptr;
}

/// Takes such terms out of the running sum that `scan` carries in place `i`.
ScanOp batchSum(ScanOp scan, unsigned i) {
  const Value running = scan.getCarried()[i];
  OpOperand& next = scan.getYield()->getOpOperand(i);
  auto sum = next.get().getDefiningOp<AddOp>();
  if (!sum || !sum->hasOneUse() || !running.hasOneUse()) return scan;
  SmallVector<Value> others;
  SmallVector<Operation*> batched;
  for (const Value term : termsOfSum(sum)) {
    if (Operation* op = batchableBehind(scan, term)) {
      batched.push_back(op);
    } else {
      others.push_back(term);
    }
  }
  if (batched.empty() || !llvm::is_contained(others, running)) return scan;
  named::Builder b(sum);
  next.set(broadcast(addUp(b, others), dimsOf(running)));

  SetVector<Value> unstacked;
  for (Operation* op : batched) {
    for (const Value factor : op->getOperands()) {
      if (!stackOf(scan, beforeReshapes(factor))) unstacked.insert(beforeReshapes(factor));
    }
  }
  IRRewriter rewriter(b);
  scan = scan.alsoStacking(rewriter, unstacked.getArrayRef());
  b.setInsertionPointAfter(scan);
  auto whole = [&](Value factor) {
    return reshape(b(stackOf(scan, beforeReshapes(factor))),
                   join(scan.getDimension(), dimsOf(factor)));
  };
  Value result = scan.getResult(i);
  const auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  Expr total = b(others.size() == 1 ? scan.getInits()[i] : result);
  for (Operation* op : batched) {
    b.setLoc(op->getLoc());
    const auto factors = llvm::map_to_vector(op->getOperands(), whole);
    const DimsRef kept = dimsOf(op->getResult(0));
    const Expr term = broadcast(
        isa<EinsumOp>(op) ? einsum(factors[0], factors[1], kept) : sumTo(factors[0], kept),
        dimsOf(result));
    total = uniformValue(total) == 0 ? term : total + term;
  }
  for (OpOperand* use : uses) use->set(total);
  return scan;
}

struct BatchScanSumsPass : impl::BatchScanSumsBase<BatchScanSumsPass> {
  void runOnOperation() override {
    if (getOperation().getProgram().getRecompute() == Recompute::full)
      return markAllAnalysesPreserved();
    for (ScanOp scan : allOps<ScanOp>(getOperation())) {
      if (scan.getKind() != LoopKind::time || !scan.getAdjoint()) continue;
      for (const unsigned i : llvm::seq(scan.getNumCarried())) scan = batchSum(scan, i);
    }
  }
};

}  // namespace
}  // namespace meshc
