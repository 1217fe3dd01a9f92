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
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    const NamedType given = typeOf(result);
    if (!given.isNarrow()) continue;
    result.setType(NamedType::get(b.getF32Type(), given.getDims()));
    const Value rounded = convert(b(result), given.getElementType());
    result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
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
