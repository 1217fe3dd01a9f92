#include "ir/named/ops.h"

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

LogicalResult PartialReduceOp::verify() {
  const DimsRef x = dimsOf(getX());
  if (!dimsOf(getResult()).empty() && !has(x, getParts().name) && covers(x, getKeptDims()))
    return success();
  return emitOpError("needs a new first dimension, and then some of its operand's");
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

}  // namespace meshc::named
