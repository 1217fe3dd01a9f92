#include "ir/named/builder.h"

#include <cmath>

#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {

Expr Expr::literal(double number) const { return b->constant(number, elementOf(value)); }

Expr Builder::constant(double number, Type element) {
  return {this, ConstantOp::create(*this, NamedType::get(element, {}), getF64FloatAttr(number))};
}

Expr Builder::zeros(NamedType type) {
  return broadcast(constant(0, type.getElementType()), type.getDims());
}

Expr Builder::iota(Dimension dim) {
  return {this, IotaOp::create(*this, NamedType::get(getI32Type(), dim))};
}

Expr operator+(Expr x, Expr y) { return apply<AddOp>(x, y); }
Expr operator-(Expr x, Expr y) { return apply<SubOp>(x, y); }
Expr operator*(Expr x, Expr y) { return apply<MulOp>(x, y); }
Expr operator/(Expr x, Expr y) { return apply<DivOp>(x, y); }
Expr operator-(Expr x) { return typeOf(x).isFloat() ? apply<NegOp>(x) : 0 - x; }

Expr compare(Comparison comparison, Expr x, Expr y) {
  const auto type = NamedType::get(x.b->getI1Type(), unite(dimsOf(x), dimsOf(y)));
  return x.with(CompareOp::create(*x.b, type, comparison, x.value, y.value));
}

Expr select(Expr condition, Expr x, Expr y) {
  const NamedType type = typeOf(x).withDims(unite(unite(dimsOf(x), dimsOf(y)), dimsOf(condition)));
  return x.with(SelectOp::create(*x.b, type, condition.value, x.value, y.value));
}

Expr convert(Expr x, Type element) {
  if (elementOf(x) == element) return x;
  return x.with(CastOp::create(*x.b, NamedType::get(element, dimsOf(x)), x.value));
}

Expr broadcast(Expr x, DimsRef dims) { return dimsOf(x) == dims ? x : denseCopy(x, dims); }

Expr denseCopy(Expr x, DimsRef dims) {
  return x.with(BroadcastOp::create(*x.b, typeOf(x).withDims(dims), x.value));
}

Expr reshape(Expr x, DimsRef dims) {
  if (dimsOf(x) == dims) return x;
  return x.with(ReshapeOp::create(*x.b, typeOf(x).withDims(dims), x.value));
}

Expr reduce(Reduction reduction, Expr x, DimsRef kept) {
  if (kept.size() == dimsOf(x).size()) return broadcast(x, kept);
  return x.with(ReduceOp::create(*x.b, typeOf(x).withDims(kept), reduction, x.value));
}

Expr combine(Reduction reduction, Expr x, Expr y) {
  if (reduction == Reduction::sum) return x + y;
  return reduction == Reduction::max ? apply<MaxOp>(x, y) : apply<MinOp>(x, y);
}

Expr slice(Expr x, StringAttr dim, int64_t start, int64_t size) {
  if (sizeAlong(x, dim) == size) return x;
  return x.with(SliceOp::create(*x.b, resized(x, {dim, size}), x.value, dim, start));
}

Expr pad(Expr x, Dimension dim, int64_t start) {
  return x.with(PadOp::create(*x.b, resized(x, dim), x.value, dim.name, start));
}

Expr sumTo(Expr x, DimsRef dims) {
  return broadcast(reduce(Reduction::sum, x, common(dims, dimsOf(x))), dims);
}

Expr einsum(Expr x, Expr y, DimsRef dims) {
  x = sumTo(x, common(dimsOf(x), unite(dimsOf(y), dims)));
  y = sumTo(y, common(dimsOf(y), unite(dimsOf(x), dims)));
  const Dims kept = common(dims, unite(dimsOf(x), dimsOf(y)));
  // With no dimension of its own on one side, a product is only as costly as reading the other.
  if (covers(dims, dimsOf(x)) || covers(dimsOf(x), dimsOf(y)) || covers(dimsOf(y), dimsOf(x))) {
    return sumTo(x * y, dims);
  }
  const Value product = EinsumOp::create(*x.b, typeOf(x).withDims(kept), x.value, y.value, Value());
  return broadcast(x.with(product), dims);
}

Expr gather(Expr table, Expr ids, StringAttr dim) {
  const Dims dims = replace(dimsOf(table), dim, without(dimsOf(ids), dimsOf(table)));
  return table.with(
      GatherOp::create(*table.b, typeOf(table).withDims(dims), table.value, ids.value, dim));
}

Expr flatIndex(Builder& b, DimsRef dims, DimsRef counted, Type element) {
  Expr index = b.constant(0, element);
  for (const auto [i, dim] : llvm::enumerate(dims)) {
    if (!has(counted, dim.name)) continue;
    index = index + convert(b.iota(dim), element) * numElements(dims.drop_front(i + 1));
  }
  return index;
}

std::optional<double> uniformValue(Value value) {
  if (auto op = value.getDefiningOp<BroadcastOp>()) return uniformValue(op.getX());
  if (auto op = value.getDefiningOp<ConstantOp>()) return op.getValue().convertToDouble();
  return std::nullopt;
}

double identityOf(Reduction reduction, Type element) {
  if (reduction == Reduction::sum) return 0;
  const bool isMax = reduction == Reduction::max;
  if (isa<FloatType>(element)) return isMax ? -INFINITY : INFINITY;
  return isMax ? INT32_MIN : INT32_MAX;
}

}  // namespace meshc::named
