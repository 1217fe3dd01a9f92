#include "passes/schedule/buffer_kinds.h"

#include "ir/named/strides.h"
#include "passes/common/parameters.h"
#include "passes/schedule/buffers.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool isGathered(Value value) {
  Operation* op = rootOf(spmd::beforeWait(rootOf(value))).getDefiningOp();
  return spmd::starts(op, spmd::CollectiveKind::all_gather) ||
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

bool givesGradient(Operation* op) {
  auto output = dyn_cast<OutputOp>(op);
  return output && output.getOutcome() == Outcome::gradient;
}

}  // namespace

BufferKind kindOf(VariableOp variable) {
  if (variable.getKind() == VariableKind::optimizer_state) return BufferKind::Optimizer;
  return variable.getKind() == VariableKind::cache ? BufferKind::Cache : BufferKind::Parameters;
}

BufferKinds::BufferKinds(FunctionOp function, const SymbolTable& symbols) : symbols(symbols) {
  for (Operation& op : *function.getBody()) {
    if (firstLoop == nullptr && isa<spmd::PipelineOp>(op)) firstLoop = &op;
    hasGradients |= givesGradient(&op);
  }
}

bool BufferKinds::isGradient(Value value) const {
  if (auto pipeline = value.getDefiningOp<spmd::PipelineOp>()) {
    return hasGradients && cast<OpResult>(value).getResultNumber() < pipeline.getInits().size();
  }
  return isReadBy(value, givesGradient);
}

/// Its gradient counts already, as the whole accumulator that it takes the place of.
bool BufferKinds::isShardOfAccumulator(Value value) const {
  Operation* op = value.getDefiningOp();
  auto isWhole = [&](Value operand) {
    return rootOf(operand).getDefiningOp<spmd::PipelineOp>() &&
           typeOf(operand).getBytes() > typeOf(value).getBytes();
  };
  const bool takesShard = spmd::starts(op, spmd::CollectiveKind::reduce_scatter) ||
                          (isa<loop::LaunchOp>(op) && llvm::any_of(op->getOperands(), isWhole));
  return takesShard && firstLoop != nullptr && firstLoop->getBlock() == op->getBlock() &&
         firstLoop->isBeforeInBlock(op);
}

BufferKind BufferKinds::of(ArrayRef<Value> held) const {
  Value first = held.front();
  if (auto read = first.getDefiningOp<ReadOp>()) {
    VariableOp variable = read.lookUpVariable(symbols);
    const bool isMaster =
        variable.getKind() == VariableKind::trained && countCopyingReads(read).second > 0;
    return isMaster ? BufferKind::Optimizer : kindOf(variable);
  }
  auto start = first.getDefiningOp<spmd::StartOp>();
  const Value contents = start ? spmd::afterWait(first) : first;
  if (isWorkingCopy(contents)) {
    if (start && start.getAhead()) return BufferKind::Parameters;
    const auto [reads, copying] = countCopyingReads(contents);
    const bool isInLayer = isa<ScanOp>(first.getParentBlock()->getParentOp());
    return reads == copying || isInLayer ? BufferKind::Staging : BufferKind::Parameters;
  }
  if (isShardOfAccumulator(first)) return BufferKind::Staging;
  if (llvm::any_of(held, [&](Value value) { return isGradient(value); }))
    return BufferKind::Gradients;
  auto scattersGradient = [&](Operation* reader) {
    return spmd::starts(reader, spmd::CollectiveKind::reduce_scatter) &&
           isGradient(spmd::afterWait(reader->getResult(0)));
  };
  return isReadBy(contents, scattersGradient) ? BufferKind::Staging : BufferKind::Activations;
}

}  // namespace meshc
