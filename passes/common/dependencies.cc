#include "passes/common/dependencies.h"

#include "ir/named/ops.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

SetVector<Value> capturesOf(Operation* op) {
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(op->getRegions(), captures);
  return captures;
}

SetVector<Value> readsOf(Operation* op) {
  SetVector<Value> reads(op->operand_begin(), op->operand_end());
  reads.insert_range(capturesOf(op));
  return reads;
}

SmallVector<Value> flowsTo(OpOperand& use) {
  Operation* op = use.getOwner();
  const unsigned i = use.getOperandNumber();
  if (auto scan = dyn_cast<ScanOp>(op)) return {scan.getBody()->getArgument(i)};
  if (!isa<YieldOp>(op)) return llvm::to_vector_of<Value>(op->getResults());
  const Value result = op->getParentOp()->getResult(i);
  if (const Value argument = carriedAs(result)) return {result, argument};
  return {result};
}

SmallVector<OpOperand*> flowsFrom(Value value) {
  if (const auto result = dyn_cast<OpResult>(value)) {
    if (auto scan = dyn_cast<ScanOp>(result.getOwner())) {
      return {&scan.getYield()->getOpOperand(result.getResultNumber())};
    }
    return llvm::to_vector(llvm::make_pointer_range(result.getOwner()->getOpOperands()));
  }
  auto scan = dyn_cast<ScanOp>(value.getParentBlock()->getParentOp());
  if (!scan) return {};
  const unsigned i = cast<BlockArgument>(value).getArgNumber();
  if (i >= scan.getNumCarried()) return {&scan->getOpOperand(i)};
  return {&scan->getOpOperand(i), &scan.getYield()->getOpOperand(i)};
}

Value carriedAs(Value result) {
  auto scan = result.getDefiningOp<ScanOp>();
  if (!scan) return {};
  const unsigned i = cast<OpResult>(result).getResultNumber();
  return i < scan.getNumCarried() ? scan.getCarried()[i] : Value();
}

DenseSet<Value> withDependents(ValueRange sources, function_ref<bool(Value)> passes) {
  DenseSet<Value> found(sources.begin(), sources.end());
  for (SmallVector<Value> pending(sources); !pending.empty();) {
    for (OpOperand& use : pending.pop_back_val().getUses()) {
      // The gradients take every parameter and have a result for each, and end the model.
      if (isa<GradientsOp>(use.getOwner())) continue;
      for (const Value next : flowsTo(use)) {
        if (passes(next) && found.insert(next).second) pending.push_back(next);
      }
    }
  }
  return found;
}

DenseSet<Operation*> withDependencies(ArrayRef<Operation*> ops) {
  DenseSet<Operation*> found;
  for (SmallVector<Operation*> pending(ops); !pending.empty();) {
    Operation* op = pending.pop_back_val();
    if (!found.insert(op).second) continue;
    for (const Value read : readsOf(op)) pending.push_back(read.getDefiningOp());
  }
  return found;
}

}  // namespace meshc
