#include "ir/named/strides.h"
#include "passes/common/parameters.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_GATHERAHEAD
#include "passes/passes.h.inc"

namespace {

/// Moves the reshapes that lead from a layer's slice to `value`.
void moveViewsBefore(Value value, Operation* op) {
  auto view = value.getDefiningOp<ReshapeOp>();
  if (!view) return;
  moveViewsBefore(view.getX(), op);
  if (op->isBeforeInBlock(view)) view->moveBefore(op);
}

void gatherAhead(ScanOp scan, RewriterBase& rewriter) {
  llvm::MapVector<Attribute, SmallVector<Value>> groups;
  for (spmd::AllGatherOp gather : scan.getOps<spmd::AllGatherOp>()) {
    const Value slice = rootOf(gather.getX());
    if (llvm::is_contained(scan.getSlices(), slice) && parameterBehind(slice)) {
      groups[gather.getAxesAttr()].push_back(gather);
    }
  }
  for (auto& [axes, gathered] : groups) {
    // Tensors of one type share a call.
    std::ranges::stable_partition(gathered, [](Value x) { return typeOf(x).isNarrow(); });
    const auto slices = llvm::map_to_vector(
        gathered, [](Value value) { return value.getDefiningOp()->getOperand(0); });
    rewriter.setInsertionPointToStart(scan.getBody());
    const TypeRange types = ValueRange(gathered);
    auto ahead = spmd::StartOp::create(rewriter, scan.getLoc(), spmd::CollectiveKind::all_gather,
                                       slices, types, cast<DenseI64ArrayAttr>(axes));
    ahead.setAhead(true);
    auto wait =
        spmd::WaitOp::create(rewriter, scan.getLoc(), types, ahead.getBuffers(), ahead.getToken());
    for (const auto [value, slice, result] : llvm::zip(gathered, slices, wait.getResults())) {
      moveViewsBefore(slice, ahead);
      rewriter.replaceOp(value.getDefiningOp(), result);
    }
  }
}

struct GatherAheadPass : impl::GatherAheadBase<GatherAheadPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    if (getOperation().getProgram().getZero() < 3) return markAllAnalysesPreserved();
    getOperation().walk([&](ScanOp scan) { gatherAhead(scan, rewriter); });
  }
};

}  // namespace
}  // namespace meshc
