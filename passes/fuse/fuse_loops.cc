#include "mlir/IR/IRMapping.h"
#include "passes/fuse/kernel_builder.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FUSELOOPS
#include "passes/passes.h.inc"

namespace {

void fuseLoops(FunctionOp function, SymbolTable& symbols) {
  const Anchors anchors(function);
  // Loop ops stay until all kernels are built, as any kernel may compute them again.
  IRMapping launched;
  SmallVector<Operation*> loopOps;
  function.walk([&](Operation* op) {
    if (isLoopOp(op)) loopOps.push_back(op);
  });

  function.walk([&](Block* block) {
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
      const StringAttr name = symbols.insert(kernel, function->getIterator());
      auto launch = loop::LaunchOp::create(b, kernel.getLoc(), outputs.getTypes(), name, inputs);
      launched.map(outputs, launch.getResults());
    }
    if (terminator != nullptr) terminator->moveBefore(block, block->end());
  });

  for (auto [output, result] : launched.getValueMap()) output.replaceAllUsesWith(result);
  for (Operation* op : llvm::reverse(loopOps)) op->erase();
}

struct FuseLoopsPass : impl::FuseLoopsBase<FuseLoopsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (const FunctionOp function : getOperation().getOps<FunctionOp>())
      fuseLoops(function, symbols);
  }
};

}  // namespace
}  // namespace meshc
