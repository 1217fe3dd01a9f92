// Each elementwise op's value, in scalar ops, and its derivative.

#include <numbers>

#include "ir/named/ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace meshc::named {
namespace {

using enum Comparison;

template <class FloatOp, class IntegerOp = FloatOp>
Value scalar(ElementBuilder& b, Operation* op) {
  const auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return b.element(operand); });
  const Type type = elementOf(op->getResult(0));
  if (isa<FloatType>(type)) return FloatOp::create(b, type, ValueRange(operands));
  return IntegerOp::create(b, type, ValueRange(operands));
}

Value scalarCompare(ElementBuilder& b, Comparison comparison, Value x, Value y) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  static constexpr F kFloat[] = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
  static constexpr I kInteger[] = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  const auto i = static_cast<size_t>(comparison);
  if (isa<FloatType>(x.getType())) return arith::CmpFOp::create(b, kFloat[i], x, y);
  return arith::CmpIOp::create(b, kInteger[i], x, y);
}

Value scalarCompare(ElementBuilder& b, Comparison comparison, Value x, double y) {
  return scalarCompare(b, comparison, x, scalarConstant(b, x.getType(), y));
}

Value scalarSelect(ElementBuilder& b, Value condition, double x, Value y) {
  return arith::SelectOp::create(b, condition, scalarConstant(b, y.getType(), x), y);
}

/// The cotangent goes to the operand that won, and half to each in a tie.
Value extremumDerivative(Operation* op, Comparison wins, unsigned operand, Expr g) {
  const Expr own = g.with(op->getOperand(operand)), other = g.with(op->getOperand(1 - operand));
  return select(compare(eq, own, other), g * 0.5, select(compare(wins, own, other), g, 0));
}

/// gelu(x) = x sigmoid(2u), where u = x (kGeluLinear + kGeluCubic x^2).
constexpr double kGeluLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi,
                 kGeluCubic = kGeluLinear * 0.044715;

struct ScalarMath {
  Value number(double x) const { return scalarConstant(b, b.getF32Type(), x); }
  Value add(Value x, Value y) const { return arith::AddFOp::create(b, x, y); }
  Value times(Value x, Value y) const { return arith::MulFOp::create(b, x, y); }

  /// x (linear + cubic x^2)
  Value oddCubic(Value x, double linear, double cubic) const {
    return times(x, add(number(linear), times(number(cubic), times(x, x))));
  }
  Value sigmoidOfMinus(Value x) const {
    return arith::DivFOp::create(b, number(1), add(number(1), math::ExpOp::create(b, x)));
  }
  Value geluGate(Value x) const {
    return sigmoidOfMinus(oddCubic(x, -2 * kGeluLinear, -2 * kGeluCubic));
  }

  ElementBuilder& b;
};

OpFoldResult foldIdentity(Operation* op, double identity) {
  for (const unsigned i : {0, 1}) {
    const Value other = op->getOperand(1 - i);
    if (uniformValue(op->getOperand(i)) == identity &&
        other.getType() == op->getResult(0).getType()) {
      return other;
    }
  }
  return {};
}

}  // namespace

Value scalarConstant(ImplicitLocOpBuilder& b, Type type, double value) {
  if (isa<FloatType>(type)) return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, static_cast<int64_t>(value)));
}

bool broadcastsByName(Operation* op) {
  const DimsRef result = dimsOf(op->getResult(0));
  Dims all;
  for (const Value operand : op->getOperands()) {
    if (!covers(result, dimsOf(operand))) return false;
    all = unite(all, dimsOf(operand));
  }
  return covers(all, result);
}

Value AbsOp::buildElement(ElementBuilder& b) { return scalar<math::AbsFOp>(b, *this); }
Value AbsOp::derivative(unsigned, Expr g) {
  const Expr x = g.with(getX());
  return select(compare(gt, x, 0), g, select(compare(lt, x, 0), -g, 0));
}

Value CosOp::buildElement(ElementBuilder& b) { return scalar<math::CosOp>(b, *this); }
Value CosOp::derivative(unsigned, Expr g) { return -g * apply<SinOp>(g.with(getX())); }

Value ErfOp::buildElement(ElementBuilder& b) { return scalar<math::ErfOp>(b, *this); }
Value ErfOp::derivative(unsigned, Expr g) {
  const Expr x = g.with(getX());
  return g * (apply<ExpOp>(-(x * x)) * (2 * std::numbers::inv_sqrtpi));
}

Value ExpOp::buildElement(ElementBuilder& b) { return scalar<math::ExpOp>(b, *this); }
Value ExpOp::derivative(unsigned, Expr g) { return g * g.with(getResult()); }

Value Expm1Op::buildElement(ElementBuilder& b) { return scalar<math::ExpM1Op>(b, *this); }
Value Expm1Op::derivative(unsigned, Expr g) { return g * apply<ExpOp>(g.with(getX())); }

Value FloorOp::buildElement(ElementBuilder& b) { return scalar<math::FloorOp>(b, *this); }
Value FloorOp::derivative(unsigned, Expr) { return {}; }

Value GeluOp::buildElement(ElementBuilder& b) {
  const ScalarMath math{b};
  const Value x = b.element(getX());
  return math.times(x, math.geluGate(x));
}
Value GeluOp::derivative(unsigned, Expr g) { return apply<GeluGradientOp>(g, g.with(getX())); }

Value GeluGradientOp::buildElement(ElementBuilder& b) {
  const ScalarMath math{b};
  const Value g = b.element(getX()), x = b.element(getY()), gate = math.geluGate(x);
  const Value spread = math.times(gate, arith::SubFOp::create(b, math.number(1), gate));
  const Value growth = math.times(spread, math.oddCubic(x, 2 * kGeluLinear, 6 * kGeluCubic));
  return math.times(g, math.add(gate, growth));
}

Value LogOp::buildElement(ElementBuilder& b) { return scalar<math::LogOp>(b, *this); }
Value LogOp::derivative(unsigned, Expr g) { return g / g.with(getX()); }

Value Log1pOp::buildElement(ElementBuilder& b) { return scalar<math::Log1pOp>(b, *this); }
Value Log1pOp::derivative(unsigned, Expr g) { return g / (g.with(getX()) + 1); }

Value NegOp::buildElement(ElementBuilder& b) { return scalar<arith::NegFOp>(b, *this); }
Value NegOp::derivative(unsigned, Expr g) { return -g; }

Value RsqrtOp::buildElement(ElementBuilder& b) { return scalar<math::RsqrtOp>(b, *this); }
Value RsqrtOp::derivative(unsigned, Expr g) {
  const Expr y = g.with(getResult());
  return g * y * y * y * -0.5;
}

Value SigmoidOp::buildElement(ElementBuilder& b) {
  return ScalarMath{b}.sigmoidOfMinus(arith::NegFOp::create(b, b.element(getX())));
}
Value SigmoidOp::derivative(unsigned, Expr g) {
  const Expr y = g.with(getResult());
  return g * y * (1 - y);
}

Value SinOp::buildElement(ElementBuilder& b) { return scalar<math::SinOp>(b, *this); }
Value SinOp::derivative(unsigned, Expr g) { return g * apply<CosOp>(g.with(getX())); }

Value SqrtOp::buildElement(ElementBuilder& b) { return scalar<math::SqrtOp>(b, *this); }
Value SqrtOp::derivative(unsigned, Expr g) { return g * 0.5 / g.with(getResult()); }

Value TanhOp::buildElement(ElementBuilder& b) { return scalar<math::TanhOp>(b, *this); }
Value TanhOp::derivative(unsigned, Expr g) {
  const Expr y = g.with(getResult());
  return g * (1 - y * y);
}

Value StopGradientOp::buildElement(ElementBuilder& b) { return b.element(getX()); }
Value StopGradientOp::derivative(unsigned, Expr) { return {}; }

Value AddOp::buildElement(ElementBuilder& b) {
  return scalar<arith::AddFOp, arith::AddIOp>(b, *this);
}
Value AddOp::derivative(unsigned, Expr g) { return g; }
OpFoldResult AddOp::fold(FoldAdaptor) { return foldIdentity(*this, 0); }

Value SubOp::buildElement(ElementBuilder& b) {
  return scalar<arith::SubFOp, arith::SubIOp>(b, *this);
}
Value SubOp::derivative(unsigned operand, Expr g) {
  return operand == 0 ? g : -sumTo(g, dimsOf(getY()));
}

Value MulOp::buildElement(ElementBuilder& b) {
  return scalar<arith::MulFOp, arith::MulIOp>(b, *this);
}
Value MulOp::derivative(unsigned operand, Expr g) { return g * g.with(getOperand(1 - operand)); }
OpFoldResult MulOp::fold(FoldAdaptor) { return foldIdentity(*this, 1); }

Value DivOp::buildElement(ElementBuilder& b) { return scalar<arith::DivFOp>(b, *this); }
Value DivOp::derivative(unsigned operand, Expr g) {
  const Expr y = g.with(getY());
  return operand == 0 ? g / y : -sumTo(g * g.with(getResult()), dimsOf(y)) / y;
}

Value PowOp::buildElement(ElementBuilder& b) { return scalar<math::PowFOp>(b, *this); }
Value PowOp::derivative(unsigned operand, Expr g) {
  const Expr x = g.with(getX()), y = g.with(getY());
  if (operand == 0) return select(compare(ne, y, 0), g * y * apply<PowOp>(x, y + -1), 0);
  return select(compare(ne, x, 0), g * g.with(getResult()) * apply<LogOp>(x), 0);
}

Value MaxOp::buildElement(ElementBuilder& b) {
  return scalar<arith::MaximumFOp, arith::MaxSIOp>(b, *this);
}
Value MaxOp::derivative(unsigned operand, Expr g) {
  return extremumDerivative(*this, gt, operand, g);
}

Value MinOp::buildElement(ElementBuilder& b) {
  return scalar<arith::MinimumFOp, arith::MinSIOp>(b, *this);
}
Value MinOp::derivative(unsigned operand, Expr g) {
  return extremumDerivative(*this, lt, operand, g);
}

Value AndOp::buildElement(ElementBuilder& b) { return scalar<arith::AndIOp>(b, *this); }
Value OrOp::buildElement(ElementBuilder& b) { return scalar<arith::OrIOp>(b, *this); }

Value FloorDivOp::buildElement(ElementBuilder& b) {
  // Division traps on a divisor of 0 and can on -1, so for those the quotient is x * y.
  const Value x = b.element(getX()), y = b.element(getY());
  const Value unsafe = arith::OrIOp::create(b, scalarCompare(b, eq, y, 0.0),  //
                                            scalarCompare(b, eq, y, -1.0));
  const Value divisor = scalarSelect(b, unsafe, 1, y);
  const Value quotient = arith::DivSIOp::create(b, x, divisor);
  const Value inexact = scalarCompare(b, ne, arith::MulIOp::create(b, quotient, divisor), x);
  const Value negative = scalarCompare(b, lt, arith::XOrIOp::create(b, x, y), 0.0);
  const Value excess =
      arith::ExtUIOp::create(b, x.getType(), arith::AndIOp::create(b, inexact, negative));
  return arith::SelectOp::create(b, unsafe, arith::MulIOp::create(b, x, y),
                                 arith::SubIOp::create(b, quotient, excess));
}

Value CompareOp::buildElement(ElementBuilder& b) {
  const Value x = b.element(getX());
  return scalarCompare(b, getComparison(), x, b.element(getY()));
}

Value SelectOp::buildElement(ElementBuilder& b) { return scalar<arith::SelectOp>(b, *this); }
Value SelectOp::derivative(unsigned operand, Expr g) {
  const Expr condition = g.with(getCondition());
  return operand == 1 ? select(condition, g, 0) : select(condition, g.literal(0), g);
}

Value CastOp::buildElement(ElementBuilder& b) {
  const Value x = b.element(getX());
  const Type from = x.getType(), to = elementOf(getResult());
  if (from == to) return x;
  if (getType().isNarrow()) {
    return arith::ExtFOp::create(b, from, arith::TruncFOp::create(b, to, x).getResult(), nullptr);
  }
  if (to.isInteger(1)) return scalarCompare(b, ne, x, 0.0);
  if (from.isInteger(1)) return scalarSelect(b, x, 1, scalarConstant(b, to, 0));
  if (isa<FloatType>(to)) return arith::SIToFPOp::create(b, to, x);
  if (isa<FloatType>(from)) {
    // The targets disagree on floats that the integer cannot hold.
    const Value inRange = scalarCompare(b, lt, math::AbsFOp::create(b, x), 0x1p31);
    const Value safe = arith::SelectOp::create(b, inRange, x, scalarConstant(b, from, 0));
    const Value truncated = arith::FPToSIOp::create(b, to, safe);
    const Value low = scalarSelect(b, scalarCompare(b, le, x, -0x1p31), INT32_MIN, truncated);
    return scalarSelect(b, scalarCompare(b, ge, x, 0x1p31), INT32_MAX, low);
  }
  if (to.isInteger(64)) return arith::ExtSIOp::create(b, to, x);
  return arith::TruncIOp::create(b, to, x);
}

Value RandomOp::buildElement(ElementBuilder& b) {
  const Value key = b.element(getKey());
  return b.random(key, b.element(getIndex()), getId());
}

Value ConstantOp::buildElement(ElementBuilder& b) {
  return scalarConstant(b, elementOf(getResult()), getValue().convertToDouble());
}
LogicalResult ConstantOp::verify() {
  return dimsOf(getResult()).empty() ? success() : emitOpError("must be a scalar");
}

Value BroadcastOp::buildElement(ElementBuilder& b) { return b.element(getX()); }
Value BroadcastOp::derivative(unsigned, Expr g) { return g; }
LogicalResult BroadcastOp::verify() {
  if (covers(dimsOf(getResult()), dimsOf(getX()))) return success();
  return emitOpError("must keep every dimension of its operand");
}

}  // namespace meshc::named
