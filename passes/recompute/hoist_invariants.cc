#include "passes/recompute/hoist_invariants.h"

#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_HOISTINVARIANTS
#include "passes/passes.h.inc"

namespace {

struct HoistInvariantsPass : impl::HoistInvariantsBase<HoistInvariantsPass> {
  void runOnOperation() override { hoistInvariants(getOperation()); }
};

}  // namespace

void hoistInvariants(ProgramOp program) {
  program.walk([](ScanOp scan) {
    moveLoopInvariantCode(
        &scan.getRegion(),
        [](Value value, Region* body) { return !body->isAncestor(value.getParentRegion()); },
        [](Operation* op, Region*) { return isPure(op); },
        [&](Operation* op, Region*) { op->moveBefore(scan); });
  });
}

}  // namespace meshc
