#include "ir/named/strides.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "passes/passes.h.inc"

namespace {

constexpr int64_t kShortestRow = 256;
/// A part may be one block's work, so there should be enough for a GPU. The second stage reduces
/// them, so there should not be many more, and each must be worth its own write.
constexpr int64_t kEnoughParts = 256, kMostParts = 1024, kSmallestPart = 8;

/// How many parts a reduction of `x` should first make; 1 unless it goes across memory, where it
/// has too few results to fill a GPU.
int64_t countParts(Value x, DimsRef kept, TargetAttr target) {
  const int64_t wanted = target.getPartialEntries(), results = numElements(kept);
  const Dims all = withoutUnits(dimsOf(x));
  if (wanted == 0 || numElements(all) < wanted / 2 || !has(kept, all.back().name)) return 1;
  const int64_t terms = numElements(all) / results;
  const int64_t most =
      std::min({std::max(wanted / results, std::min(kEnoughParts, 4 * wanted / results)),
                terms / kSmallestPart, kMostParts});
  // As few as have no more terms each.
  return most < 2 ? 1 : llvm::divideCeilSigned(terms, llvm::divideCeilSigned(terms, most));
}

/// What a first stage keeps: also the leading reduced dimensions, or else the innermost.
Dims keptAtFirst(ReduceOp op, TargetAttr target) {
  const DimsRef all = dimsOf(op.getX());
  const Dims reduced = op.getReducedDims();
  DimsRef first = reduced;
  if (numElements(reduced) <= target.getLongRow()) return Dims(dimsOf(op));
  while (numElements(without(all, first)) < target.getBusyRows() &&
         numElements(first.drop_front()) >= kShortestRow) {
    first = first.drop_front();
  }
  Dims across = without(all, first.drop_back());
  const bool isStillLong =
      numElements(first) > target.getLongRow() && numElements(without(all, first)) < kEnoughParts;
  if (isStillLong && countParts(op.getX(), across, target) > 1) return across;
  return numElements(first) == numElements(reduced) ? Dims(dimsOf(op)) : without(all, first);
}

LogicalResult splitReduction(ReduceOp op, PatternRewriter& rewriter) {
  const TargetAttr target = targetOf(op);
  const Dims kept =
      countParts(op.getX(), dimsOf(op), target) > 1 ? Dims(dimsOf(op)) : keptAtFirst(op, target);
  const Dimension parts{freshName(op.getContext(), dimsOf(op.getX()), "part"),
                        countParts(op.getX(), kept, target)};
  if (parts.size == 1 && kept.size() == dimsOf(op).size()) return failure();
  named::Builder b(op.getLoc(), rewriter);
  Expr x = b(op.getX());
  if (parts.size > 1)
    x = b(PartialReduceOp::create(b, op.getType().withDims(join(parts, kept)), op.getReduction(),
                                  x.value));
  x = reduce(op.getReduction(), x, kept);
  if (kept.size() != dimsOf(op).size()) x = reduce(op.getReduction(), x, dimsOf(op));
  rewriter.replaceOp(op, x.value);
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
