#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "passes/common/casts.h"
#include "passes/common/microbatches.h"
#include "passes/common/sums.h"
#include "passes/communicate/partial_sum.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_MERGEREDUCTIONS
#include "passes/passes.h.inc"

namespace {

/// all_reduce(x) under a linear op that does not enlarge it becomes all_reduce(op(x)).
template <class LinearOp>
LogicalResult deferPastLinear(LinearOp op, PatternRewriter& rewriter) {
  spmd::AllReduceOp sum = deferrableSum(op.getX(), op);
  if (!sum || op.getType().getNumElements() > sum.getType().getNumElements()) return failure();
  // A stack of gradients is accumulated by its scan, layer by layer.
  if (isAccumulation(sum) && sum.getX().getDefiningOp<ScanOp>()) return failure();
  if constexpr (std::is_same_v<LinearOp, ReduceOp>) {
    if (op.getReduction() != Reduction::sum) return failure();
  }
  deferPast(sum, op, rewriter);
  return success();
}

LogicalResult joinAxes(spmd::AllReduceOp outer, PatternRewriter& rewriter) {
  spmd::AllReduceOp inner = deferrableSum(outer.getX(), outer);
  if (!inner || outer.getReduction() != Reduction::sum) return failure();
  Axes axes;
  std::ranges::merge(inner.getAxes(), outer.getAxes(), std::back_inserter(axes));
  if (std::ranges::adjacent_find(axes) != axes.end()) return failure();
  rewriter.replaceOpWithNewOp<spmd::AllReduceOp>(outer, outer.getType(), Reduction::sum,
                                                 inner.getX(), axes);
  return success();
}

/// As `deferrableSum`, but the all-reduce may be in 16 bits, and widened for `user` alone.
spmd::AllReduceOp deferrableTerm(Value term, Operation* user) {
  const Value rounded = term.hasOneUse() ? widenedFrom(term) : Value();
  return deferrableSum(rounded ? rounded : term, user);
}

/// In a sum of any number of terms, those reduced over the same axes are added first.
LogicalResult addPartialSums(AddOp root, PatternRewriter& rewriter) {
  const SmallVector<Value> terms = termsOfSum(root);
  SmallVector<Value> rest;
  llvm::MapVector<std::pair<Attribute, Type>, SmallVector<Value>> partials;
  for (const Value term : terms) {
    if (spmd::AllReduceOp sum = deferrableTerm(term, root)) {
      partials[{sum.getAxesAttr(), sum.getType()}].push_back(sum.getX());
    } else {
      rest.push_back(term);
    }
  }
  if (rest.size() + partials.size() == terms.size()) return failure();

  named::Builder b(root.getLoc(), rewriter);
  for (const auto& [key, values] : partials) {
    const auto addends = llvm::map_to_vector(
        values, [&](Value value) { return convert(b(value), elementOf(root)).value; });
    const Value partial = narrow(addUp(b, addends), elementOf(values.front()));
    const Value sum = spmd::AllReduceOp::create(b, key.second, Reduction::sum, partial,
                                                cast<DenseI64ArrayAttr>(key.first));
    rest.push_back(convert(b(sum), elementOf(root)));
  }
  rewriter.replaceOp(root, broadcast(addUp(b, rest), dimsOf(root)).value);
  return success();
}

/// A total that starts at zero, and to which each layer only adds a sum, is reduced after the scan.
LogicalResult reduceTotalOnce(AddOp add, PatternRewriter& rewriter) {
  auto scan = dyn_cast<ScanOp>(add->getParentOp());
  if (!scan || !add->hasOneUse() || *add->user_begin() != scan.getYield()) return failure();
  const unsigned i = add->use_begin()->getOperandNumber();
  if (i >= scan.getNumCarried() || uniformValue(scan.getInits()[i]) != 0) return failure();
  const Value total = scan.getCarried()[i];
  if (!total.hasOneUse() || *total.user_begin() != add) return failure();
  const Value term = add->getOperand(1 - total.use_begin()->getOperandNumber());
  spmd::AllReduceOp sum = deferrableTerm(term, add);
  if (!sum) return failure();
  const int64_t bytes = sum.getType().getBytes() * scan.getDimension().size;
  if (typeOf(total).getBytes() > bytes) return failure();

  rewriter.setInsertionPointAfter(scan);
  const Value partial = scan.getResult(i);
  auto once = spmd::AllReduceOp::create(rewriter, sum.getLoc(), partial.getType(), Reduction::sum,
                                        partial, sum.getAxes());
  rewriter.replaceAllUsesExcept(partial, once, once);
  rewriter.replaceOp(sum, sum.getX());
  return success();
}

struct MergeReductionsPass : impl::MergeReductionsBase<MergeReductionsPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(deferPastLinear<ReduceOp>).add(deferPastLinear<ReshapeOp>);
    patterns.add(deferPastLinear<SliceOp>).add(deferPastLinear<BroadcastOp>);
    patterns.add(deferPastLinear<NegOp>).add(joinAxes).add(addPartialSums).add(reduceTotalOnce);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace
}  // namespace meshc
