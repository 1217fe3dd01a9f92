// The elementwise ops and reductions that the dialect has.

#include "ir/dsl/recorder.h"

using namespace meshc::named;

namespace meshc {
namespace {

enum class Accepts : uint8_t { Anything, Numbers, Floats, Integers, Booleans };

void checkType(Recorder& r, mlir::Type element, Accepts accepts, llvm::StringRef what) {
  if (accepts == Accepts::Anything || (accepts == Accepts::Numbers && !element.isInteger(1)))
    return;
  const mlir::Type wanted = r.type(accepts == Accepts::Integers   ? DType::i32
                                   : accepts == Accepts::Booleans ? DType::boolean
                                                                  : DType::f32);
  if (element == wanted) return;
  r.fail("{0} needs {1}, not {2}; convert the tensor with cast(x, DType::{1})", what,
         r.describe(wanted), r.describe(element));
}

/// Calls `build` on two values of one element type whose dimensions agree.
Tensor binary(const Operand& x, const Operand& y, Accepts accepts, llvm::StringRef what,
              llvm::function_ref<Expr(Expr, Expr)> build) {
  Recorder& r = Recorder::at(x.where);
  const Operand& typed = x.number ? y : x;
  const mlir::Type element = typed.number ? r.type(DType::f32) : elementOf(r.value(typed.tensor));
  checkType(r, element, accepts, what);
  const Expr left = r.value(x, element), right = r.value(y, element);
  r.checkMeeting(dimsOf(left), dimsOf(right));
  return r.wrap(build(left, right));
}

template <class Op>
Tensor binary(const Operand& x, const Operand& y, Accepts accepts, llvm::StringRef what) {
  return binary(x, y, accepts, what, [](Expr a, Expr b) { return named::apply<Op>(a, b); });
}

Tensor comparing(Comparison comparison, const Operand& x, const Operand& y) {
  const bool orders = comparison != Comparison::eq && comparison != Comparison::ne;
  return binary(x, y, orders ? Accepts::Numbers : Accepts::Anything, "this comparison",
                [&](Expr a, Expr b) { return compare(comparison, a, b); });
}

template <class Op>
Tensor unary(Tensor x, Where where, Accepts accepts = Accepts::Floats) {
  Recorder& r = Recorder::at(where);
  checkType(r, elementOf(r.value(x)), accepts, Op::getOperationName().split('.').second);
  return r.wrap(named::apply<Op>(r.value(x)));
}

Dims keptDims(Recorder& r, Expr x, const Over& over) {
  if (!over.dims) return {};
  for (const Dim& dim : *over.dims) r.dimensionOf(x, dim);
  return without(dimsOf(x), r.dimensions(*over.dims));
}

Tensor reducing(Reduction reduction, Tensor tensor, const Over& over, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr x = r.value(tensor);
  checkType(r, elementOf(x), Accepts::Numbers, stringifyReduction(reduction));
  return r.wrap(reduce(reduction, x, keptDims(r, x, over)));
}

template <class Op>
Tensor reducing(Tensor tensor, const Over& over, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr x = r.value(tensor);
  checkType(r, elementOf(x), Accepts::Floats, Op::getOperationName().split('.').second);
  const Dims kept = keptDims(r, x, over);
  if (kept.size() == dimsOf(x).size()) return tensor;
  return r.wrap(Op::create(r.b, typeOf(x).withDims(kept), x.value));
}

}  // namespace

Tensor constant(double value, const Shape& shape, DType dtype, Where where) {
  Recorder& r = Recorder::at(where);
  return r.wrap(named::broadcast(r.value(value, r.type(dtype)), r.dimensions(shape)));
}

Tensor operator+(Operand x, Operand y) { return binary<AddOp>(x, y, Accepts::Numbers, "+"); }
Tensor operator-(Operand x, Operand y) { return binary<SubOp>(x, y, Accepts::Numbers, "-"); }
Tensor operator*(Operand x, Operand y) { return binary<MulOp>(x, y, Accepts::Numbers, "*"); }
Tensor operator/(Operand x, Operand y) { return binary<DivOp>(x, y, Accepts::Floats, "/"); }
Tensor operator&&(Operand x, Operand y) { return binary<AndOp>(x, y, Accepts::Booleans, "&&"); }
Tensor operator||(Operand x, Operand y) { return binary<OrOp>(x, y, Accepts::Booleans, "||"); }
Tensor maximum(Operand x, Operand y) { return binary<MaxOp>(x, y, Accepts::Numbers, "maximum"); }
Tensor minimum(Operand x, Operand y) { return binary<MinOp>(x, y, Accepts::Numbers, "minimum"); }
Tensor pow(Tensor x, Operand y) { return binary<PowOp>({x, y.where}, y, Accepts::Floats, "pow"); }

Tensor floor_div(Operand x, Operand y) {
  return binary<FloorDivOp>(x, y, Accepts::Integers, "floor_div");
}

Tensor operator%(Operand x, Operand y) {
  return binary(x, y, Accepts::Integers, "%",
                [](Expr a, Expr b) { return a - named::apply<FloorDivOp>(a, b) * b; });
}

Tensor operator-(Operand x) {
  return binary(x, 0, Accepts::Numbers, "-", [](Expr a, Expr) { return -a; });
}

Tensor operator!(Operand x) {
  return binary(x, 0, Accepts::Booleans, "!",
                [](Expr a, Expr no) { return compare(Comparison::eq, a, no); });
}

Tensor operator==(Operand x, Operand y) { return comparing(Comparison::eq, x, y); }
Tensor operator!=(Operand x, Operand y) { return comparing(Comparison::ne, x, y); }
Tensor operator<(Operand x, Operand y) { return comparing(Comparison::lt, x, y); }
Tensor operator<=(Operand x, Operand y) { return comparing(Comparison::le, x, y); }
Tensor operator>(Operand x, Operand y) { return comparing(Comparison::gt, x, y); }
Tensor operator>=(Operand x, Operand y) { return comparing(Comparison::ge, x, y); }

Tensor where(Tensor condition, Operand if_true, Operand if_false) {
  return binary(if_true, if_false, Accepts::Anything, "where", [&](Expr x, Expr y) {
    Recorder& r = Recorder::current();
    const Expr chosen = r.value(condition, DType::boolean, "the condition");
    r.checkMeeting(dimsOf(chosen), unite(dimsOf(x), dimsOf(y)));
    return select(chosen, x, y);
  });
}

Tensor cast(Tensor x, DType dtype, Where where) {
  Recorder& r = Recorder::at(where);
  return r.wrap(convert(r.value(x), r.type(dtype)));
}

Tensor abs(Tensor x, Where where) {
  if (x.dtype(where) != DType::i32) return unary<AbsOp>(x, where);
  return maximum({x, where}, -Operand(x, where));
}

Tensor cos(Tensor x, Where where) { return unary<CosOp>(x, where); }
Tensor erf(Tensor x, Where where) { return unary<ErfOp>(x, where); }
Tensor exp(Tensor x, Where where) { return unary<ExpOp>(x, where); }
Tensor expm1(Tensor x, Where where) { return unary<Expm1Op>(x, where); }
Tensor floor(Tensor x, Where where) { return unary<FloorOp>(x, where); }
Tensor log(Tensor x, Where where) { return unary<LogOp>(x, where); }
Tensor log1p(Tensor x, Where where) { return unary<Log1pOp>(x, where); }
Tensor rsqrt(Tensor x, Where where) { return unary<RsqrtOp>(x, where); }
Tensor sigmoid(Tensor x, Where where) { return unary<SigmoidOp>(x, where); }
Tensor sin(Tensor x, Where where) { return unary<SinOp>(x, where); }
Tensor sqrt(Tensor x, Where where) { return unary<SqrtOp>(x, where); }
Tensor gelu_tanh(Tensor x, Where where) { return unary<GeluOp>(x, where); }
Tensor tanh(Tensor x, Where where) { return unary<TanhOp>(x, where); }

Tensor stop_gradient(Tensor x, Where where) {
  return unary<StopGradientOp>(x, where, Accepts::Anything);
}

Tensor sum(Tensor x, const Over& dims, Where where) {
  return reducing(Reduction::sum, x, dims, where);
}
Tensor max(Tensor x, const Over& dims, Where where) {
  return reducing(Reduction::max, x, dims, where);
}
Tensor min(Tensor x, const Over& dims, Where where) {
  return reducing(Reduction::min, x, dims, where);
}
Tensor mean(Tensor x, const Over& dims, Where where) { return reducing<MeanOp>(x, dims, where); }
Tensor logsumexp(Tensor x, const Over& dims, Where where) {
  return reducing<LogSumExpOp>(x, dims, where);
}

Tensor einsum(Tensor x, Tensor y, const Shape& result, Where where) {
  return binary({x, where}, y, Accepts::Floats, "einsum", [&](Expr a, Expr b) {
    Recorder& r = Recorder::current();
    const Dims dims = r.dimensions(result);
    r.checkMeeting(unite(dimsOf(a), dimsOf(b)), dims);
    return named::einsum(a, b, dims);
  });
}

Tensor contract(Tensor x, Tensor y, const Over& dims, Where where) {
  return binary({x, where}, y, Accepts::Floats, "contract", [&](Expr a, Expr b) {
    if (!dims.dims) return named::einsum(a, b, {});
    Recorder& r = Recorder::current();
    for (const Dim& dim : *dims.dims) {
      r.dimensionOf(a, dim);
      r.dimensionOf(b, dim);
    }
    const Dims all = join(dimsOf(a), without(dimsOf(b), dimsOf(a)));
    return named::einsum(a, b, without(all, r.dimensions(*dims.dims)));
  });
}

}  // namespace meshc
