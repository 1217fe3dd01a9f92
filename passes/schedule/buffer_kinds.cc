#include "passes/schedule/buffer_kinds.h"

#include "passes/common/parameters.h"
#include "passes/common/strides.h"
#include "passes/schedule/buffers.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool isGathered(Value value) {
  Operation* op = rootOf(value).getDefiningOp();
  return isa_and_present<spmd::AllGatherOp, spmd::GatherAheadOp>(op) ||
         (isa_and_present<loop::LaunchOp>(op) && llvm::any_of(op->getOperands(), isGathered));
}

/// Whether `value` is a parameter, rounded for the products or gathered from its shards.
bool isWorkingCopy(Value value) {
  return parameterBehind(value) && (typeOf(value).isNarrow() || isGathered(value));
}

/// How many reads `value` has, and how many of them make a working copy of it.
std::pair<int, int> countCopyingReads(Value value) {
  int reads = 0, copying = 0;
  forEachRead(value, [&](OpOperand& use) {
    ++reads;
    Operation* reader = use.getOwner();
    if (!isa<ScanOp>(reader) && llvm::any_of(reader->getResults(), isWorkingCopy)) ++copying;
  });
  return {reads, copying};
}

bool isReadBy(Value value, function_ref<bool(Operation*)> matches) {
  bool found = false;
  forEachRead(value, [&](OpOperand& use) { found |= matches(use.getOwner()); });
  return found;
}

bool isGradient(Value value) {
  if (auto pipeline = value.getDefiningOp<spmd::PipelineOp>()) {
    return cast<OpResult>(value).getResultNumber() < pipeline.getInits().size();
  }
  return isReadBy(value, [](Operation* reader) {
    auto output = dyn_cast<OutputOp>(reader);
    return output && output.getOutcome() == Outcome::gradient;
  });
}

/// Its gradient counts already, as the whole accumulator that it takes the place of.
bool isShardOfAccumulator(Value value, Operation* firstLoop) {
  auto scatter = value.getDefiningOp<spmd::ReduceScatterOp>();
  return scatter && firstLoop != nullptr && firstLoop->getBlock() == scatter->getBlock() &&
         firstLoop->isBeforeInBlock(scatter);
}

}  // namespace

BufferKind kindOf(ArrayRef<Value> held, Operation* firstLoop) {
  Value first = held.front();
  if (auto variable = first.getDefiningOp<VariableOp>()) {
    const bool isMaster = countCopyingReads(variable).second > 0;
    return variable.getState() || isMaster ? BufferKind::Optimizer : BufferKind::Parameters;
  }
  if (isWorkingCopy(first)) {
    if (first.getDefiningOp<spmd::GatherAheadOp>()) return BufferKind::Parameters;
    const auto [reads, copying] = countCopyingReads(first);
    const bool isInLayer = isa<ScanOp>(first.getParentBlock()->getParentOp());
    return reads == copying || isInLayer ? BufferKind::Staging : BufferKind::Parameters;
  }
  if (isShardOfAccumulator(first, firstLoop)) return BufferKind::Staging;
  if (llvm::any_of(held, isGradient)) return BufferKind::Gradients;
  auto scattersGradient = [](Operation* reader) {
    return isa<spmd::ReduceScatterOp>(reader) && isGradient(reader->getResult(0));
  };
  return isReadBy(first, scattersGradient) ? BufferKind::Staging : BufferKind::Activations;
}

}  // namespace meshc
