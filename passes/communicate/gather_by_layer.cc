#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"
#include "passes/common/parameters.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_GATHERBYLAYER
#include "passes/passes.h.inc"

namespace {

/// Adds the slices that scans take of `stack`. Fails if anything else reads it, or if a slice is
/// not one layer.
bool collectSlices(Value stack, int64_t layerBytes, SmallVectorImpl<BlockArgument>& slices) {
  return llvm::all_of(stack.getUses(), [&](OpOperand& use) {
    Operation* user = use.getOwner();
    if (isa<ReshapeOp>(user)) return collectSlices(user->getResult(0), layerBytes, slices);
    if (!isa<ScanOp, spmd::TaskOp>(user)) return false;
    const BlockArgument part = user->getRegion(0).getArgument(use.getOperandNumber());
    auto scan = dyn_cast<ScanOp>(user);
    if (!scan) return collectSlices(part, layerBytes, slices);
    slices.push_back(part);
    return use.getOperandNumber() >= scan.getNumCarried() && scan.canBePipeline() &&
           typeOf(part).getBytes() == layerBytes;
  });
}

/// All-gathers that one scan is the first to need.
struct Stacks {
  SmallVector<spmd::AllGatherOp> gathers;
  llvm::MapVector<Block*, SmallVector<Value>> slices;
};

void gatherByLayer(Operation* forward, Stacks& stacks) {
  Block& body = *stacks.gathers[0]->getBlock();
  Operation* firstReader = body.findAncestorOpInBlock(*forward);
  // Tensors of one type share a call.
  std::ranges::stable_partition(stacks.gathers, [](Value x) { return typeOf(x).isNarrow(); });
  SmallVector<Value> shards;
  SmallVector<Type> wholes;
  for (spmd::AllGatherOp gather : stacks.gathers) {
    shards.push_back(gather.getX());
    wholes.push_back(gather.getType());
  }
  named::Builder b(firstReader);
  auto start = spmd::StartOp::create(b, spmd::CollectiveKind::all_gather, shards, wholes,
                                     stacks.gathers[0].getAxes());
  start.setByLayer(true);
  for (auto [gather, buffer] : llvm::zip(stacks.gathers, start.getBuffers())) {
    gather.replaceAllUsesWith(buffer);
    gather.erase();
  }
  for (Operation& op :
       llvm::make_early_inc_range(llvm::make_range(body.begin(), start->getIterator()))) {
    if (isView(&op) && rootOf(op.getResult(0)).getDefiningOp() == start) op.moveBefore(firstReader);
  }
  for (auto& [layer, slices] : stacks.slices) {
    b.setInsertionPointToStart(layer);
    auto wait = spmd::WaitOp::create(b, ValueRange(slices).getTypes(), slices, start.getToken());
    for (auto [slice, contents] : llvm::zip(slices, wait.getResults()))
      slice.replaceAllUsesExcept(contents, wait);
  }
}

struct GatherByLayerPass : impl::GatherByLayerBase<GatherByLayerPass> {
  void runOnOperation() override {
    if (targetOf(getOperation()).getOverlapPercent() == 0) return markAllAnalysesPreserved();
    llvm::MapVector<std::pair<Operation*, Attribute>, Stacks> groups;
    for (spmd::AllGatherOp gather : getOperation().getOps<spmd::AllGatherOp>()) {
      const Dimension layers = dimsOf(gather).front();
      SmallVector<BlockArgument> slices;
      if (!parameterBehind(gather.getX()) || layers.name == gather.getDimAttr() ||
          elementsBefore(dimsOf(gather), gather.getDimAttr()) != layers.size ||
          !collectSlices(gather, gather.getType().getBytes() / layers.size, slices)) {
        continue;
      }
      // The one scan that runs forward starts each next layer's exchange.
      SetVector<Operation*> forward;
      for (const BlockArgument slice : slices) {
        auto scan = cast<ScanOp>(slice.getOwner()->getParentOp());
        if (!scan.getAdjoint()) forward.insert(scan);
      }
      if (forward.size() != 1 || spmd::runsOnOneStage(forward[0])) continue;
      Stacks& stacks = groups[{forward[0], gather.getAxesAttr()}];
      stacks.gathers.push_back(gather);
      for (const BlockArgument slice : slices) stacks.slices[slice.getOwner()].push_back(slice);
    }
    for (auto& [key, stacks] : groups) gatherByLayer(key.first, stacks);
  }
};

}  // namespace
}  // namespace meshc
