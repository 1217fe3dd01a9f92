#include "passes/common/casts.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_WIDENLIBRARYCALLS
#include "passes/passes.h.inc"

namespace {

void runInF32(LibraryCall op) {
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
    if (targetOf(getOperation()).getNarrowCalls()) return;
    getOperation().walk(runInF32);
  }
};

}  // namespace
}  // namespace meshc
