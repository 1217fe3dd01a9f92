#include "passes/common/microbatches.h"
#include "passes/partition/local_program.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PARTITION
#include "passes/passes.h.inc"

namespace {

struct PartitionPass : impl::PartitionBase<PartitionPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    const Layout layout = withRounds(program, program.parseLayoutWithMicrobatches());
    if (failed(buildLocalProgram(program, layout, /*isIntermediate=*/false)))
      return signalPassFailure();
    // A device's rows of an input are dealt so that each microbatch finds its own together.
    for (auto slice : llvm::make_early_inc_range(program.getOps<spmd::OwnSliceOp>())) {
      if (slice.getAxes().front() != microbatchAxis(layout)) continue;
      named::Builder b(slice);
      IRRewriter(b).replaceOp(slice, gatherOwnSlice(b, layout, slice).value);
    }
  }
};

}  // namespace
}  // namespace meshc
