// Builds ops of the named dialect as formulas.
#pragma once

#include "ir/named/types.h"
#include "mlir/IR/Builders.h"

namespace meshc::named {

class Builder;

/// A value, and the builder that further ops go to.
struct Expr {
  Builder* b;
  mlir::Value value;

  operator mlir::Value() const { return value; }
  /// Another value under the same builder.
  Expr with(mlir::Value other) const { return {b, other}; }
  /// A scalar of this value's element type.
  Expr literal(double number) const;
};

class Builder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Builds in front of `op`, at its location.
  explicit Builder(mlir::Operation* op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Expr operator()(mlir::Value value) { return {this, value}; }
  Expr constant(double number, mlir::Type element);
  Expr zeros(NamedType type);
  Expr iota(Dimension dim);
};

template <class UnaryOp>
Expr apply(Expr x) {
  return x.with(UnaryOp::create(*x.b, x.value.getType(), x.value));
}

template <class BinaryOp>
Expr apply(Expr x, Expr y) {
  const NamedType type = typeOf(x).withDims(unite(dimsOf(x), dimsOf(y)));
  return x.with(BinaryOp::create(*x.b, type, x.value, y.value));
}

Expr operator+(Expr x, Expr y);
Expr operator-(Expr x, Expr y);
Expr operator*(Expr x, Expr y);
Expr operator/(Expr x, Expr y);
Expr operator-(Expr x);
inline Expr operator+(Expr x, double y) { return x + x.literal(y); }
inline Expr operator-(double x, Expr y) { return y.literal(x) - y; }
inline Expr operator*(Expr x, double y) { return x * x.literal(y); }

Expr compare(Comparison comparison, Expr x, Expr y);
inline Expr compare(Comparison comparison, Expr x, double y) {
  return compare(comparison, x, x.literal(y));
}
Expr select(Expr condition, Expr x, Expr y);
inline Expr select(Expr condition, Expr x, double y) { return select(condition, x, x.literal(y)); }

/// What `reduction` makes of two entries.
Expr combine(Reduction reduction, Expr x, Expr y);

/// These return `x` itself where there is nothing to do.
Expr convert(Expr x, mlir::Type element);
Expr broadcast(Expr x, DimsRef dims);
Expr reshape(Expr x, DimsRef dims);
Expr reduce(Reduction reduction, Expr x, DimsRef kept);
Expr slice(Expr x, mlir::StringAttr dim, int64_t start, int64_t size);
/// Sums the dimensions that `dims` lacks, and repeats along those that `x` lacks.
Expr sumTo(Expr x, DimsRef dims);
/// Any product of two tensors: `dims` need not follow the rules of `named.einsum`.
Expr einsum(Expr x, Expr y, DimsRef dims);
Expr gather(Expr table, Expr ids, mlir::StringAttr dim);
/// Zeros along `dim`, which has the new size, with `x` from `start` on.
Expr pad(Expr x, Dimension dim, int64_t start);
/// A dense copy with the dimensions in the order of `dims`.
Expr denseCopy(Expr x, DimsRef dims);

/// Each entry's row-major position in `dims`, counting only along `counted`.
Expr flatIndex(Builder& b, DimsRef dims, DimsRef counted, mlir::Type element);

/// The number that `value` holds everywhere, if it is a constant or a broadcast of one.
std::optional<double> uniformValue(mlir::Value value);
/// The value that changes no result of `reduction`.
double identityOf(Reduction reduction, mlir::Type element);

}  // namespace meshc::named
