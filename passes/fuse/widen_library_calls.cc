#include "passes/common/casts.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_WIDENLIBRARYCALLS
#include "passes/passes.h.inc"

namespace {

void runInF32(Operation* op) {
  named::Builder b(op);
  for (OpOperand& operand : op->getOpOperands()) {
    if (typeOf(operand.get()).isNarrow()) operand.set(widen(b(operand.get())));
  }
  for (const Value result : llvm::reverse(op->getResults())) {
    if (typeOf(result).isNarrow()) changeResultType(result, b.getF32Type());
  }
}

struct WidenLibraryCallsPass : impl::WidenLibraryCallsBase<WidenLibraryCallsPass> {
  void runOnOperation() override {
    if (getOperation().getGpu()) return;
    getOperation().walk([](Operation* op) {
      if (isa<EinsumOp, AttentionOp, AttentionGradientOp>(op)) runInF32(op);
    });
  }
};

}  // namespace
}  // namespace meshc
