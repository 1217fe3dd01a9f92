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

struct StartCollectivesPass : impl::StartCollectivesBase<StartCollectivesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation* op) {
      if (const auto kind = spmd::symbolizeCollectiveKind(op->getName().stripDialect()))
        startAndWait(op, *kind);
    });
  }
};

}  // namespace
}  // namespace meshc
