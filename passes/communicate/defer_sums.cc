#include "passes/common/deferral.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_DEFERSUMS
#include "passes/passes.h.inc"

namespace {

bool isAccumulatedWithout(int64_t axis, OpOperand* use) {
  auto sum = dyn_cast<spmd::AllReduceOp>(use->getOwner());
  return isAccumulation(sum) && sum.getReduction() == Reduction::sum &&
         !llvm::is_contained(sum.getAxes(), axis);
}

void deferAlong(ScanOp scan, int64_t axis, const Layout& layout, const Variance& variance) {
  auto plan = [&](ArrayRef<spmd::AllReduceOp> sums) {
    return Deferral(sums, axis, variance, [](OpOperand&) { return false; });
  };
  auto works = [&](const Deferral& deferral) {
    return !deferral.obstacle && !deferral.meetsVarying &&
           llvm::all_of(llvm::make_second_range(deferral.exits), [&](ArrayRef<OpOperand*> uses) {
             return llvm::all_of(uses, std::bind_front(isAccumulatedWithout, axis));
           });
  };
  SmallVector<spmd::AllReduceOp> sums = reductionsAlong(scan, axis);
  if (!works(plan(sums))) llvm::erase_if(sums, [&](auto sum) { return !works(plan(sum)); });
  Deferral deferral = plan(sums);
  if (!works(deferral)) return;
  deferral.apply(layout.ways({axis}));
  for (const auto& [result, uses] : deferral.exits) {
    for (OpOperand* use : uses) {
      Axes axes = spmd::axesOf(use->getOwner());
      axes.insert(std::ranges::upper_bound(axes, axis), axis);
      cast<spmd::AllReduceOp>(use->getOwner()).setAxes(axes);
    }
  }
}

struct DeferSumsPass : impl::DeferSumsBase<DeferSumsPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    if (!accumulates(function)) return markAllAnalysesPreserved();
    const Layout layout = layoutOf(function);
    for (const int64_t axis : llvm::seq(std::ssize(layout.mesh))) {
      const Variance variance(function, layout);
      for (const ScanOp scan : function.getOps<ScanOp>()) deferAlong(scan, axis, layout, variance);
    }
  }
};

}  // namespace
}  // namespace meshc
