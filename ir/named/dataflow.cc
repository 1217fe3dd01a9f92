#include "ir/named/dataflow.h"

using namespace mlir;

namespace meshc::named {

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

SmallVector<Value> outputsOf(FunctionOp function) {
  return llvm::map_to_vector(function.getOps<OutputOp>(),
                             [](OutputOp op) -> Value { return op.getValue(); });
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

DenseSet<Value> withSources(ValueRange results, function_ref<bool(Value)> opens) {
  DenseSet<Value> found(results.begin(), results.end());
  for (SmallVector<Value> pending(results); !pending.empty();) {
    const Value value = pending.pop_back_val();
    if (!opens(value)) continue;
    for (OpOperand* use : flowsFrom(value)) {
      if (found.insert(use->get()).second) pending.push_back(use->get());
    }
  }
  return found;
}

}  // namespace meshc::named
