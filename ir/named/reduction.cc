#include "ir/named/ops.h"
#include "ir/named/padding.h"

using namespace mlir;

namespace meshc::named {
namespace {

LogicalResult verifyReduction(Operation* op) {
  const DimsRef x = dimsOf(op->getOperand(0)), result = dimsOf(op->getResult(0));
  if (covers(x, result) && result.size() < x.size()) return success();
  return op->emitOpError("must keep some, but not all, of its operand's dimensions");
}

}  // namespace

LogicalResult MeanOp::verify() { return verifyReduction(*this); }

LogicalResult LogSumExpOp::verify() { return verifyReduction(*this); }

LogicalResult ReduceOp::verify() {
  if (elementOf(getX()).isInteger(1)) return emitOpError("cannot reduce booleans");
  return verifyReduction(*this);
}

ShardingRule ReduceOp::getShardingRule() {
  return {.factors = Dims(dimsOf(getX())), .reduced = getReducedDims(), .combiner = getReduction()};
}

Value ReduceOp::derivative(unsigned, Expr g) {
  if (getReduction() == Reduction::sum) return g;
  // Entries that tie share the cotangent equally.
  const Expr wins = compare(Comparison::eq, g.with(getX()), g.with(getResult()));
  return select(wins, g / sumTo(convert(wins, elementOf(g)), dimsOf(g)), 0);
}

LogicalResult EinsumOp::verify() {
  const DimsRef x = dimsOf(getX()), y = dimsOf(getY()), result = dimsOf(getResult());
  const Type operands = elementOf(getX());
  if (elementOf(getY()) != operands || (getType().isNarrow() && elementOf(*this) != operands)) {
    return emitOpError("needs operands of one type, and a result of that type or f32");
  }
  if (getBias() &&
      (elementOf(getBias()) != elementOf(*this) || !covers(result, dimsOf(getBias())))) {
    return emitOpError("needs a bias of the result's type that broadcasts to it");
  }
  if (covers(unite(y, result), x) && covers(unite(x, result), y) && covers(unite(x, y), result)) {
    return success();
  }
  return emitOpError("needs each dimension, at one size, in two of its three tensors");
}

ShardingRule EinsumOp::getShardingRule() {
  return {.factors = unite(dimsOf(getX()), dimsOf(getY())), .reduced = getReducedDims()};
}

/// Later products read the cleaned operand too, so that only one copy of it is stored.
void EinsumOp::excludePadding(Padding& padding) {
  for (OpOperand& operand : getOperation()->getOpOperands()) {
    Value raw = operand.get();
    padding.fill(operand, getReducedDims(), 0);
    if (operand.get() == raw) continue;
    raw.replaceUsesWithIf(operand.get(), [&](OpOperand& use) {
      Operation* user = use.getOwner();
      return isa<EinsumOp>(user) && user->getBlock() == getOperation()->getBlock() &&
             getOperation()->isBeforeInBlock(user);
    });
  }
}

Value EinsumOp::derivative(unsigned operand, Expr g) {
  return einsum(g, g.with(getOperand(1 - operand)), dimsOf(getOperand(operand)));
}

}  // namespace meshc::named
