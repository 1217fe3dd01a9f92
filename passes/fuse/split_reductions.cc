#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "passes/passes.h.inc"

namespace {

constexpr int64_t kShortestRow = 256;

/// The first stage also keeps the leading reduced dimensions.
LogicalResult splitReduction(ReduceOp op, PatternRewriter& rewriter) {
  const TargetAttr target = targetOf(op);
  const DimsRef all = dimsOf(op.getX());
  const Dims reduced = op.getReducedDims();
  if (numElements(reduced) <= target.getLongRow()) return failure();
  DimsRef first = reduced;
  while (numElements(without(all, first)) < target.getBusyRows() &&
         numElements(first.drop_front()) >= kShortestRow) {
    first = first.drop_front();
  }
  if (numElements(first) == numElements(reduced)) return failure();
  named::Builder b(op.getLoc(), rewriter);
  const Expr partial = reduce(op.getReduction(), b(op.getX()), without(all, first));
  rewriter.replaceOp(op, reduce(op.getReduction(), partial, dimsOf(op)).value);
  return success();
}

struct SplitReductionsPass : impl::SplitReductionsBase<SplitReductionsPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(splitReduction);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

}  // namespace
}  // namespace meshc
