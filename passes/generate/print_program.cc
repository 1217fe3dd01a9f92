#include "passes/generate/cpu_target.h"
#include "passes/passes.h"

namespace meshc {

#define GEN_PASS_DEF_PRINTPROGRAM
#include "passes/passes.h.inc"

namespace {

struct PrintProgramPass : impl::PrintProgramBase<PrintProgramPass> {
  void runOnOperation() override {
    try {
      llvm::outs() << printProgram(getOperation()->getParentOfType<mlir::ModuleOp>(),
                                   CpuTarget(""));
    } catch (const std::logic_error& error) {
      emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

}  // namespace
}  // namespace meshc
