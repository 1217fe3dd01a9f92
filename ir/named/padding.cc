#include "ir/named/padding.h"

#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// The runtime and `assign` keep the padding of inputs and variables zero.
bool hasZeroPadding(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto scan = dyn_cast<ScanOp>(argument.getOwner()->getParentOp());
    return scan && argument.getArgNumber() >= scan.getNumCarried() &&
           hasZeroPadding(scan.getOperand(argument.getArgNumber()));
  }
  if (auto regroup = value.getDefiningOp<RegroupOp>()) return hasZeroPadding(regroup.getX());
  if (auto write = value.getDefiningOp<WriteRowsOp>()) return hasZeroPadding(write.getTable());
  return isa<InputOp, ReadOp>(value.getDefiningOp());
}

}  // namespace

Expr Padding::isTrueEntry(Builder& b, Dimension dim) {
  return compare(Comparison::lt, b.iota(dim), dim.size);
}

void Padding::fill(OpOperand& operand, DimsRef dims, double value) const {
  if (value == 0 && hasZeroPadding(operand.get())) return;
  Builder b(operand.getOwner());
  for (const Dimension dim : common(dims, dimsOf(operand.get()))) {
    if (pads(dim)) operand.set(select(isTrueEntry(b, dim), b(operand.get()), value));
  }
}

void Padding::keepIdsOut(OpOperand& ids, Dimension dim) const {
  if (!pads(dim)) return;
  Builder b(ids.getOwner());
  ids.set(select(compare(Comparison::lt, b(ids.get()), dim.size), b(ids.get()), -1));
}

void Padding::refuse(Operation* op, DimsRef dims, StringRef reason) {
  for (const Dimension dim : dims) {
    if (pads(dim)) refusals.push_back({op, dim, reason.str()});
  }
}

void excludePaddingByRule(Padding& padding, Operation* op) {
  const ShardingRule rule = cast<Shardable>(op).getShardingRule();
  padding.refuse(op, rule.whole, ("a " + op->getName().stripDialect() + " works along it").str());
  for (OpOperand& operand : op->getOpOperands()) {
    padding.fill(operand, rule.reduced, identityOf(rule.combiner, elementOf(operand.get())));
  }
}

}  // namespace meshc::named
