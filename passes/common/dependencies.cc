#include "passes/common/dependencies.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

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
