#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_INLINEUPDATE
#include "passes/passes.h.inc"

namespace {

struct InlineUpdatePass : impl::InlineUpdateBase<InlineUpdatePass> {
  void runOnOperation() override {
    UpdateOp update = getOperation().getUpdate();
    if (!update) return markAllAnalysesPreserved();
    SmallVector<Value> gradients(update.getGradients());
    if (const Value scale = update.getLossScale()) {
      getOperation().setScalesLoss(true);
      named::Builder b(update);
      const Expr inverse = b(scale).literal(1) / b(scale);
      for (Value& gradient : gradients) gradient = b(gradient) * inverse;
    }
    IRRewriter rewriter(update);
    rewriter.inlineBlockBefore(update.getBody(), update, gradients);
    rewriter.eraseOp(update);
  }
};

}  // namespace
}  // namespace meshc
