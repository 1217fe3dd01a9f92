#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// An einsum as c = a b, where c has contiguous rows. The groups of dimensions take their order
/// from the result, and `k` from the larger operand.
struct ProductForm {
  explicit ProductForm(Operation* op);

  /// Whether `factor` can be read as lines side by side, one for each entry of `kept`.
  bool hasLinesSideBySide(OpOperand* factor, DimsRef kept) const {
    const DimsRef lines = factor == a ? m : n;
    return withoutUnits(lines) == withoutUnits(kept) &&
           mergedStride(lines, stridesOf(factor->get())) == 1;
  }

  /// Whether the kernel can write `result` in the order of its type.
  bool writesRows(Value result) const {
    const auto c = asMatrices(result, batch, m, n);
    return c && c->column == 1;
  }

  OpOperand *a, *b;
  Dims batch, m, n, k;
};

ProductForm::ProductForm(Operation* op) : a(&op->getOpOperand(0)), b(&op->getOpOperand(1)) {
  const DimsRef all = dimsOf(op->getResult(0));
  const Dims result = withoutUnits(all);
  if (!result.empty() && !has(dimsOf(b->get()), result.back().name)) std::swap(a, b);
  const DimsRef left = dimsOf(a->get()), right = dimsOf(b->get());
  batch = common(common(all, left), right);
  m = without(all, right);
  n = without(all, left);
  k = without(numElements(left) >= numElements(right) ? left : right, all);
}

template <class Op>
OpOperand* totalOf(Op op) {
  return op.getBias() && op.getBias().getType() == op.getResult().getType()
             ? &op.getBiasMutable()[0]
             : nullptr;
}

/// The strides of the call's a, b and c.
std::array<MatrixStrides, 3> matricesOf(Operation* op, const ProductForm& form) {
  auto strides = [&](Value tensor, DimsRef rows, DimsRef columns) {
    return asMatrices(tensor, form.batch, rows, columns).value_or(MatrixStrides());
  };
  return {strides(form.a->get(), form.m, form.k), strides(form.b->get(), form.k, form.n),
          strides(op->getResult(0), form.m, form.n)};
}

Work productWork(Operation* op, int64_t tile) {
  const ProductForm form(op);
  auto tiled = [&](DimsRef side) {
    return static_cast<double>(llvm::alignTo(numElements(side), tile));
  };
  // Libraries have kernels of their own for a few rows, as in decoding, and those fill a device.
  constexpr int64_t kThinTile = 16;
  const bool isThin = numElements(form.m) <= tile / 2;
  const double rows =
      isThin ? static_cast<double>(llvm::alignTo(numElements(form.m), std::min(tile, kThinTile)))
             : tiled(form.m);
  Work work{Work::Kind::Product,
            2 * entriesOf(form.batch) * rows * tiled(form.n) * entriesOf(form.k), bytesOf(op),
            typeOf(op->getOperand(0)).isNarrow()};
  // Libraries cut a long sum into parts, but a short one leaves them only the result's tiles.
  if (tile > 1 && !isThin && entriesOf(form.k) <= std::max(tiled(form.m), tiled(form.n)))
    work.blocks =
        entriesOf(form.batch) * tiled(form.m) * tiled(form.n) / static_cast<double>(tile * tile);
  if (const int64_t unit = targetOf(op).getProductAlignment(); unit != 0 && work.isNarrow) {
    work.isMisaligned = llvm::any_of(matricesOf(op, form), [&](MatrixStrides strides) {
      return std::max(strides.row, strides.column) % unit != 0;
    });
  }
  return work;
}

template <class Op>
Call productCall(Op op, Alignments alignmentOf) {
  const ProductForm form(op);
  const auto [a, b, c] = matricesOf(op, form);
  const bool adds = totalOf(op) != nullptr;
  const Value bias = adds ? Value() : op.getBias();
  return {.kernel = "product",
          .list = "products",
          .shape = {{"batch", numElements(form.batch)},
                    {"m", numElements(form.m)},
                    {"n", numElements(form.n)},
                    {"k", numElements(form.k)},
                    {"a", fieldsOf(a, alignmentOf(form.a->get()))},
                    {"b", fieldsOf(b, alignmentOf(form.b->get()))},
                    {"c", fieldsOf(c, alignmentOf(op.getResult()))},
                    {"operands", precisionOf(op.getX())},
                    {"result", precisionOf(op.getResult())},
                    {"has_bias", bias != nullptr},
                    {"bias_alignment", bias ? alignmentOf(bias) : 0},
                    {"adds", adds}},
          .arguments = {Pointer{form.a->get()}, Pointer{form.b->get()}, Pointer{op.getResult()},
                        Pointer{bias}}};
}

}  // namespace

LogicalResult EinsumOp::verify() {
  const DimsRef x = dimsOf(getX()), y = dimsOf(getY()), result = dimsOf(getResult());
  const Type operands = elementOf(getX());
  if (elementOf(getY()) != operands || (getType().isNarrow() && elementOf(*this) != operands)) {
    return emitOpError("needs operands of one type, and a result of that type or f32");
  }
  if (getBias() && !getAccumulator() &&
      (elementOf(getBias()) != elementOf(*this) || dimsOf(getBias()) != DimsRef(getRowDims()))) {
    return emitOpError("needs a bias that is like the result, or like one of its rows");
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

Dims EinsumOp::getRowDims() {
  const ProductForm form(*this);
  return form.writesRows(*this) ? form.n : Dims();
}

bool EinsumOp::isOneMatrix() { return numElements(ProductForm(*this).batch) == 1; }

bool EinsumOp::canSum(OpOperand& factor, DimsRef kept) {
  const ProductForm form(*this);
  // The sums' dimensions tell a `fused_einsum` which factor it is, so they must not be empty.
  return isOneMatrix() && !getType().isNarrow() && (!getBias() || getAccumulator() != nullptr) &&
         !withoutUnits(kept).empty() && form.hasLinesSideBySide(&factor, kept);
}

SmallVector<OpOperand*> EinsumOp::getMultiplicands() { return {&getXMutable(), &getYMutable()}; }

ValueRange EinsumOp::getRoundedResults() { return getOperation()->getResults(); }

bool EinsumOp::canSkipRounding() { return true; }

SmallVector<OpOperand*> EinsumOp::getLinearTerms(OpOperand& use) {
  if (getBias()) return {};
  return {&use};
}

OpOperand* EinsumOp::getAccumulator() { return totalOf(*this); }

void EinsumOp::arrangeOperands() {
  const ProductForm given(*this);
  if (!given.writesRows(*this)) {
    const Dims m = common(dimsOf(given.a->get()), given.m),
               n = common(dimsOf(given.b->get()), given.n);
    reorderResult(*this, join(given.batch, join(m, n)));
  }
  const auto [a, b, batch, m, n, k] = ProductForm(*this);
  if (!asMatrices(a->get(), batch, m, k)) copyOperand(*a, join(batch, join(m, k)));
  if (!asMatrices(b->get(), batch, k, n)) copyOperand(*b, join(batch, join(k, n)));
  if (getBias()) makeDense(getBiasMutable()[0], dimsOf(getBias()));
}

Work EinsumOp::getWork(int64_t tile) { return productWork(*this, tile); }

Call EinsumOp::getCall(Alignments alignmentOf) { return productCall(*this, alignmentOf); }

LogicalResult FusedEinsumOp::verify() {
  const ProductForm form(*this);
  if (numElements(form.batch) != 1 || !typeOf(getX()).isNarrow())
    return emitOpError("needs one matrix by another, in 16 bits");
  const auto isLikeResult = [&](Value x) { return x.getType() == getResult().getType(); };
  const Value second = getSecond(), argument = getArgument();
  const bool fits = getEpilogue() == Epilogue::gelu ? !argument && (!second || isLikeResult(second))
                    : getEpilogue() == Epilogue::gelu_gradient
                        ? !second && argument && isLikeResult(argument)
                        : !argument && second &&
                              (form.hasLinesSideBySide(form.a, dimsOf(second)) ||
                               form.hasLinesSideBySide(form.b, dimsOf(second)));
  return fits ? success() : emitOpError("has an argument or second result unfit for its epilogue");
}

SmallVector<OpOperand*> FusedEinsumOp::getMultiplicands() {
  return {&getXMutable(), &getYMutable()};
}

OpOperand* FusedEinsumOp::getAccumulator() { return totalOf(*this); }

Work FusedEinsumOp::getWork(int64_t tile) { return productWork(*this, tile); }

Call FusedEinsumOp::getCall(Alignments alignmentOf) {
  const ProductForm form(*this);
  const Value tensor = getArgument() ? getArgument() : getSecond();
  StringRef name = stringifyEpilogue(getEpilogue());
  if (getEpilogue() == Epilogue::gelu && tensor) name = "gelu_keeping";
  if (getEpilogue() == Epilogue::sums)
    name = form.hasLinesSideBySide(form.a, dimsOf(tensor)) ? "sums_of_a" : "sums_of_b";
  Call call = productCall(*this, alignmentOf);
  call.shape.push_back({"epilogue", Enumerator{"Epilogue", name}});
  if (!tensor) return call;
  call.shape.push_back({"epilogue_alignment", alignmentOf(tensor)});
  call.arguments.emplace_back(Pointer{tensor});
  return call;
}

}  // namespace meshc::named
