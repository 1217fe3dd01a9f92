#include "ir/named/local_builder.h"

#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {

Axes LocalBuilder::axesOfAll(DimsRef dims) const {
  Axes axes;
  for (const Dimension dim : dims) llvm::append_range(axes, axesOf(dim));
  llvm::sort(axes);
  return axes;
}

NamedType LocalBuilder::localType(Type global) const {
  const auto type = cast<NamedType>(global);
  return type.withDims(
      llvm::map_to_vector(type.getDims(), [&](Dimension dim) { return localDim(dim); }));
}

Expr LocalBuilder::startOf(Dimension dim) { return deviceIndex(axesOf(dim)) * localDim(dim).size; }

Expr LocalBuilder::positions(Dimension dim) {
  const Expr local = iota(localDim(dim));
  if (!isSplit(dim)) return local;
  const int64_t rounds = layout.roundsOf(dim.name.getValue());
  if (rounds == 1) return local + startOf(dim);
  const int64_t dealt = localDim(dim).size / rounds;
  const Expr round = apply<FloorDivOp>(local, local.literal(dealt));
  const Expr skipped = round * (layout.ways(axesOf(dim)) - 1) + deviceIndex(axesOf(dim));
  return local + skipped * dealt;
}

Operation* LocalBuilder::cloneLocally(Operation* op, ValueRange operands) {
  Operation* local = cloneWithoutRegions(*op);
  local->setOperands(operands);
  for (Value result : local->getResults()) result.setType(localType(result.getType()));
  return local;
}

ShardingRule passThroughRule(Operation* op) {
  return {.factors = op->getNumResults() == 1 ? Dims(dimsOf(op->getResult(0))) : Dims()};
}

SmallVector<Value> buildLocalByRule(LocalBuilder& b, Operation* op, ValueRange operands) {
  const ShardingRule rule = cast<Shardable>(op).getShardingRule();
  return llvm::map_to_vector(b.cloneLocally(op, operands)->getResults(), [&](Value partial) {
    return b.allReduce(rule.combiner, partial, b.axesOfAll(rule.reduced)).value;
  });
}

}  // namespace meshc::named
