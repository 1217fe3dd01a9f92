#include "ir/spmd/device_builder.h"
#include "passes/common/local_function.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PARTITION
#include "passes/passes.h.inc"

namespace {

LogicalResult partitionFunction(FunctionOp function) {
  const Layout layout = withRounds(function, function.getLayoutWithMicrobatches());
  if (failed(buildLocalFunction(function, layout, /*isIntermediate=*/false))) return failure();
  // A device's rows of an input are dealt so that each microbatch finds its own together.
  for (auto slice : llvm::make_early_inc_range(function.getOps<spmd::OwnSliceOp>())) {
    if (slice.getAxes().front() != microbatchAxis(layout)) continue;
    IRRewriter(slice).replaceOp(slice, gatherOwnSlice(layout, slice));
  }
  return success();
}

struct PartitionPass : impl::PartitionBase<PartitionPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const Layout layout = layoutOf(program);
    const spmd::DeviceBuilder device(layout, program.getLoc());
    for (VariableOp variable : program.getOps<VariableOp>())
      variable.setType(device.localType(variable.getType()));
    for (const FunctionOp function : program.getOps<FunctionOp>()) {
      if (failed(partitionFunction(function))) return signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace meshc
