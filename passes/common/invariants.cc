#include "passes/common/invariants.h"

#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

void hoistInvariants(FunctionOp function) {
  function.walk([](ScanOp scan) {
    moveLoopInvariantCode(
        &scan.getRegion(),
        [](Value value, Region* body) { return !body->isAncestor(value.getParentRegion()); },
        [](Operation* op, Region*) { return isPure(op); },
        [&](Operation* op, Region*) { op->moveBefore(scan); });
  });
}

}  // namespace meshc
