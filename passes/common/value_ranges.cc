#include "passes/common/value_ranges.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

Bounds truthOf(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0}; }

Bounds compared(Comparison comparison, Bounds x, Bounds y) {
  const bool isSame = x.is(y.least) && y.is(x.least),
             isApart = x.most < y.least || y.most < x.least;
  switch (comparison) {
    case Comparison::eq:
      return truthOf(isSame, isApart);
    case Comparison::ne:
      return truthOf(isApart, isSame);
    case Comparison::lt:
      return truthOf(x.most < y.least, x.least >= y.most);
    case Comparison::le:
      return truthOf(x.most <= y.least, x.least > y.most);
    case Comparison::gt:
      return compared(Comparison::lt, y, x);
    case Comparison::ge:
      return compared(Comparison::le, y, x);
  }
  llvm_unreachable("every comparison returns");
}

}  // namespace

Bounds ValueRanges::of(Value value) {
  if (const auto found = known.find(value); found != known.end()) return found->second;
  Operation* op = value.getDefiningOp();
  Bounds bounds = op == nullptr || typeOf(value).isFloat() ? Bounds() : compute(op);
  if (elementOf(value).isInteger(1) && !bounds.is(0) && !bounds.is(1)) bounds = {0, 1};
  // An integer that may leave its range may be anything.
  if (bounds.least < INT32_MIN || bounds.most > INT32_MAX) bounds = {INT32_MIN, INT32_MAX};
  return known[value] = typeOf(value).isFloat() ? Bounds() : bounds;
}

Bounds ValueRanges::pastPosition(Value value, StringAttr dim) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr || !has(dimsOf(value), dim)) return {};
  if (isa<IotaOp>(op)) return Bounds::exactly(0);
  if (isa<BroadcastOp>(op)) return pastPosition(op->getOperand(0), dim);
  if (!isa<AddOp, SubOp>(op)) return {};
  const Bounds x = pastPosition(op->getOperand(0), dim), y = of(op->getOperand(1));
  if (isa<AddOp>(op)) return {x.least + y.least, x.most + y.most};
  return {x.least - y.most, x.most - y.least};
}

Bounds ValueRanges::compute(Operation* op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return Bounds::exactly(constant.getValue().convertToDouble());
  if (isa<IotaOp>(op)) return {0, static_cast<double>(dimsOf(op->getResult(0))[0].size - 1)};
  if (isa<BroadcastOp, ReshapeOp, CastOp>(op)) return of(op->getOperand(0));
  if (auto choice = dyn_cast<SelectOp>(op)) {
    const Bounds condition = of(choice.getCondition()), x = of(choice.getX()),
                 y = of(choice.getY());
    if (condition.least == condition.most) return condition.is(1) ? x : y;
    return {std::min(x.least, y.least), std::max(x.most, y.most)};
  }
  if (!op->hasTrait<Entrywise>() || op->getNumOperands() != 2) return {};
  const Bounds x = of(op->getOperand(0)), y = of(op->getOperand(1));
  if (auto comparison = dyn_cast<CompareOp>(op)) return compared(comparison.getComparison(), x, y);
  if (isa<AddOp>(op)) return {x.least + y.least, x.most + y.most};
  if (isa<SubOp>(op)) return {x.least - y.most, x.most - y.least};
  if (isa<MinOp, AndOp>(op)) return {std::min(x.least, y.least), std::min(x.most, y.most)};
  if (isa<MaxOp, OrOp>(op)) return {std::max(x.least, y.least), std::max(x.most, y.most)};
  if (x.least != x.most || y.least != y.most) return {};
  if (isa<MulOp>(op)) return Bounds::exactly(x.least * y.least);
  if (isa<FloorDivOp>(op)) return Bounds::exactly(y.is(0) ? 0 : std::floor(x.least / y.least));
  return {};
}

}  // namespace meshc
