#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_ACCUMULATESCATTERS
#include "passes/passes.h.inc"

namespace {

LogicalResult scatterIntoAddend(AddOp add, PatternRewriter& rewriter) {
  for (const unsigned i : {0, 1}) {
    auto scatter = add.getOperand(i).getDefiningOp<ScatterOp>();
    const Value addend = add.getOperand(1 - i);
    if (!scatter || scatter.getBase() || !scatter->hasOneUse() ||
        scatter->getBlock() != add->getBlock() || addend.getType() != add.getType() ||
        scatter.getType() != add.getType()) {
      continue;
    }
    rewriter.replaceOpWithNewOp<ScatterOp>(add, add.getType(), scatter.getUpdates(),
                                           scatter.getIds(), addend, scatter.getDim());
    return success();
  }
  return failure();
}

struct AccumulateScattersPass : impl::AccumulateScattersBase<AccumulateScattersPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(scatterIntoAddend);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

}  // namespace
}  // namespace meshc
