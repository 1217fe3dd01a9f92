#include "mlir/IR/IRMapping.h"
#include "passes/fuse/kernel_builder.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FUSELOOPS
#include "passes/passes.h.inc"

namespace {

struct FuseLoopsPass : impl::FuseLoopsBase<FuseLoopsPass> {
  void runOnOperation() override {
    ProgramOp program = programOf(getOperation());
    const Anchors anchors(program);
    SymbolTable symbols(getOperation());
    // Loop ops stay until all kernels are built, as any kernel may compute them again.
    IRMapping launched;
    SmallVector<Operation*> loopOps;
    program.walk([&](Operation* op) {
      if (isLoopOp(op)) loopOps.push_back(op);
    });

    program.walk([&](Block* block) {
      Operation* terminator = block->mightHaveTerminator() ? block->getTerminator() : nullptr;
      OpBuilder b = OpBuilder::atBlockEnd(block);
      for (const Task& task : planFusion(*block, anchors)) {
        if (Operation* const* op = std::get_if<Operation*>(&task)) {
          (*op)->moveBefore(block, block->end());
          continue;
        }
        const auto& group = std::get<LoopGroup>(task);
        if (group.outputs.empty()) continue;
        auto [kernel, inputs] = buildKernel(group, anchors);
        const ValueRange outputs = group.outputs.getArrayRef();
        const StringAttr name = symbols.insert(kernel, program->getIterator());
        auto launch = loop::LaunchOp::create(b, kernel.getLoc(), outputs.getTypes(), name, inputs);
        launched.map(outputs, launch.getResults());
      }
      if (terminator != nullptr) terminator->moveBefore(block, block->end());
    });

    for (auto [output, result] : launched.getValueMap()) output.replaceAllUsesWith(result);
    for (Operation* op : llvm::reverse(loopOps)) op->erase();
  }
};

}  // namespace
}  // namespace meshc
