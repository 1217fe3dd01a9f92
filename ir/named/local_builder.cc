#include "ir/named/local_builder.h"

#include "ir/named/ops.h"
#include "ir/spmd/ops.h"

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

Expr LocalBuilder::startOf(Dimension dim) {
  return deviceIndex(*this, layout, axesOf(dim)) * localDim(dim).size;
}

Expr LocalBuilder::positions(Dimension dim) {
  const Expr local = iota(localDim(dim));
  if (!isSplit(dim)) return local;
  const int64_t rounds = layout.roundsOf(dim.name.getValue());
  if (rounds == 1) return local + startOf(dim);
  const int64_t dealt = localDim(dim).size / rounds;
  const Expr round = apply<FloorDivOp>(local, local.literal(dealt));
  const Expr skipped =
      round * (layout.ways(axesOf(dim)) - 1) + deviceIndex(*this, layout, axesOf(dim));
  return local + skipped * dealt;
}

Expr LocalBuilder::allReduce(Reduction reduction, Value x, const Axes& axes) {
  if (axes.empty()) return {this, x};
  if (elementOf(x).isInteger(1)) {
    // Only a gather leaves booleans partial, and then one device at most holds true.
    return convert(allReduce(reduction, convert({this, x}, getI32Type()), axes), getI1Type());
  }
  return {this, spmd::AllReduceOp::create(*this, x.getType(), reduction, x, axes)};
}

Expr LocalBuilder::allGather(Value x, StringAttr dim, const Axes& axes) {
  if (axes.empty()) return {this, x};
  const Dimension whole{dim, sizeAlong(x, dim) * layout.ways(axes)};
  return {this, spmd::AllGatherOp::create(*this, resized(x, whole), x, axes, dim)};
}

Expr LocalBuilder::ownSlice(Value x, StringAttr dim, const Axes& axes) {
  if (axes.empty()) return {this, x};
  const Dimension part{dim, sizeAlong(x, dim) / layout.ways(axes)};
  return {this, spmd::OwnSliceOp::create(*this, resized(x, part), x, axes, dim)};
}

Operation* LocalBuilder::cloneLocally(Operation* op, ValueRange operands) {
  Operation* local = cloneWithoutRegions(*op);
  local->setOperands(operands);
  for (Value result : local->getResults()) result.setType(localType(result.getType()));
  return local;
}

Expr deviceIndex(Builder& b, const Layout& layout, ArrayRef<int64_t> axes) {
  Expr index = b.constant(0, b.getI32Type());
  for (const int64_t axis : axes) {
    const Expr coordinate = b(spmd::CoordinateOp::create(b, index.value.getType(), axis));
    index = axis == axes.front() ? coordinate : index * layout.mesh[axis].size + coordinate;
  }
  return index;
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
