#include <cfloat>

#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_EXPANDREDUCTIONS
#include "passes/passes.h.inc"

namespace {

Value expandMean(Expr x, DimsRef kept) {
  return reduce(Reduction::sum, x, kept) *
         (1 / static_cast<double>(numElements(without(dimsOf(x), kept))));
}

Value expandLogSumExp(Expr x, DimsRef kept) {
  // The largest entry keeps exp from overflowing, and cancels from result and gradient.
  const Expr largest = named::apply<MaxOp>(reduce(Reduction::max, x, kept), x.literal(-FLT_MAX));
  const Expr peak = named::apply<StopGradientOp>(largest);
  return peak + named::apply<LogOp>(reduce(Reduction::sum, named::apply<ExpOp>(x - peak), kept));
}

struct ExpandReductionsPass : impl::ExpandReductionsBase<ExpandReductionsPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation* op) {
      if (!isa<MeanOp, LogSumExpOp>(op)) return;
      named::Builder b(op);
      const auto expand = isa<MeanOp>(op) ? expandMean : expandLogSumExp;
      IRRewriter(b).replaceOp(op, expand(b(op->getOperand(0)), dimsOf(op->getResult(0))));
    });
  }
};

}  // namespace
}  // namespace meshc
