#include "passes/common/deferral.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_DEFERSUMS
#include "passes/passes.h.inc"

namespace {

bool isOnlyAccumulated(Value result, int64_t axis) {
  return llvm::all_of(result.getUsers(), [&](Operation* user) {
    return isAccumulation(user) && cast<spmd::AllReduceOp>(user).getReduction() == Reduction::sum &&
           !llvm::is_contained(spmd::axesOf(user), axis);
  });
}

void deferAlong(ScanOp scan, int64_t axis, const Layout& layout) {
  SmallVector<spmd::AllReduceOp> sums = reductionsAlong(scan, axis);
  if (sums.empty()) return;
  const Variance variance(scan->getParentOfType<ProgramOp>(), layout);
  auto works = [&](const Deferral& deferral) {
    return deferral.obstacle() == nullptr && llvm::all_of(deferral.results(), [&](Value result) {
             return isOnlyAccumulated(result, axis);
           });
  };
  llvm::erase_if(sums, [&](auto sum) { return !works(Deferral(scan, sum, axis, variance)); });
  Deferral deferral(scan, sums, axis, variance);
  if (!works(deferral)) return;
  deferral.apply();
  for (const Value result : deferral.results()) {
    for (Operation* accumulation : result.getUsers()) {
      Axes axes = spmd::axesOf(accumulation);
      axes.insert(std::ranges::upper_bound(axes, axis), axis);
      cast<spmd::AllReduceOp>(accumulation).setAxes(axes);
    }
  }
}

struct DeferSumsPass : impl::DeferSumsBase<DeferSumsPass> {
  void runOnOperation() override {
    if (!accumulates(getOperation())) return markAllAnalysesPreserved();
    const Layout layout = getOperation().parseLayout();
    for (const ScanOp scan : getOperation().getOps<ScanOp>()) {
      for (const int64_t axis : llvm::seq(std::ssize(layout.mesh))) deferAlong(scan, axis, layout);
    }
  }
};

}  // namespace
}  // namespace meshc
