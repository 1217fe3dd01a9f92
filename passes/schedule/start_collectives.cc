#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_STARTCOLLECTIVES
#include "passes/passes.h.inc"

namespace {

void startAndWait(Operation* op, spmd::CollectiveKind kind) {
  named::Builder b(op);
  auto start =
      spmd::StartOp::create(b, kind, op->getOperands(), op->getResultTypes(), spmd::axesOf(op));
  if (auto reduce = dyn_cast<spmd::AllReduceOp>(op);
      reduce && reduce.getReduction() != Reduction::sum) {
    start.setReduction(reduce.getReduction());
  } else if (auto permute = dyn_cast<spmd::PermuteOp>(op)) {
    start.setShiftAttr(permute.getShiftAttr());
    start.setTranspose(permute.getTranspose());
  }
  IRRewriter(b).replaceOpWithNewOp<spmd::WaitOp>(op, op->getResultTypes(), start.getBuffers(),
                                                 start.getToken());
}

/// No value ties this wait to the scan, so no earlier pass could keep it in its place.
void waitForAllLayers(spmd::StartOp start) {
  named::Builder b(start);
  b.setInsertionPointAfter(start->getBlock()->findAncestorOpInBlock(*start.getLeadingScan()));
  spmd::WaitOp::create(b, TypeRange(), ValueRange(), start.getToken());
}

struct StartCollectivesPass : impl::StartCollectivesBase<StartCollectivesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation* op) {
      if (const auto kind = spmd::symbolizeCollectiveKind(op->getName().stripDialect()))
        startAndWait(op, *kind);
    });
    for (spmd::StartOp start : getOperation().getOps<spmd::StartOp>()) {
      if (start.getByLayer()) waitForAllLayers(start);
    }
  }
};

}  // namespace
}  // namespace meshc
