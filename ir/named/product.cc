#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// A batch of matrices whose rows or columns are contiguous.
struct MatrixStrides {
  int64_t batch, row, column;
};

std::optional<MatrixStrides> asMatrices(Value value, DimsRef batch, DimsRef rows, DimsRef columns) {
  const Strides strides = stridesOf(value);
  const auto batchStride = mergedStride(batch, strides), row = mergedStride(rows, strides),
             column = mergedStride(columns, strides);
  if (!batchStride || !row || !column) return std::nullopt;
  // A side of size 1 has stride 0 so far, and may take whichever makes the matrix legal.
  if (*column <= 1) return MatrixStrides{*batchStride, std::max(*row, numElements(columns)), 1};
  if (*row <= 1) return MatrixStrides{*batchStride, 1, std::max(*column, numElements(rows))};
  return std::nullopt;
}

/// An einsum as c = a b, where c has contiguous rows. The groups of dimensions take their order
/// from the result, and `k` from the larger operand.
struct ProductForm {
  explicit ProductForm(EinsumOp op);

  OpOperand *a, *b;
  Dims batch, m, n, k;
};

ProductForm::ProductForm(EinsumOp op) : a(&op.getXMutable()), b(&op.getYMutable()) {
  const Dims result = withoutUnits(dimsOf(op));
  if (!result.empty() && !has(dimsOf(b->get()), result.back().name)) std::swap(a, b);
  const DimsRef left = dimsOf(a->get()), right = dimsOf(b->get());
  batch = common(common(dimsOf(op), left), right);
  m = without(dimsOf(op), right);
  n = without(dimsOf(op), left);
  k = without(numElements(left) >= numElements(right) ? left : right, dimsOf(op));
}

Precision precisionOf(Value tensor) {
  if (!typeOf(tensor).isNarrow()) return Precision::f32;
  return elementOf(tensor).isBF16() ? Precision::bf16 : Precision::f16;
}

}  // namespace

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

Dims EinsumOp::getRowDims() { return ProductForm(*this).n; }

SmallVector<OpOperand*> EinsumOp::getMultiplicands() { return {&getXMutable(), &getYMutable()}; }

ValueRange EinsumOp::getRoundedResults() { return getOperation()->getResults(); }

bool EinsumOp::canSkipRounding() { return true; }

SmallVector<OpOperand*> EinsumOp::getLinearTerms(OpOperand& use) { return {&use}; }

OpOperand* EinsumOp::getAccumulator() {
  return getBias() && getBias().getType() == getType() ? &getBiasMutable()[0] : nullptr;
}

void EinsumOp::arrangeOperands() {
  const ProductForm given(*this);
  const auto c = asMatrices(*this, given.batch, given.m, given.n);
  if (!c || c->column != 1) {
    const Dims m = common(dimsOf(given.a->get()), given.m),
               n = common(dimsOf(given.b->get()), given.n);
    reorderResult(*this, join(given.batch, join(m, n)));
  }
  const auto [a, b, batch, m, n, k] = ProductForm(*this);
  if (!asMatrices(a->get(), batch, m, k)) copyOperand(*a, join(batch, join(m, k)));
  if (!asMatrices(b->get(), batch, k, n)) copyOperand(*b, join(batch, join(k, n)));
}

Work EinsumOp::getWork(int64_t tile) {
  const ProductForm form(*this);
  auto tiled = [&](DimsRef side) {
    return static_cast<double>(llvm::alignTo(numElements(side), tile));
  };
  return {Work::Kind::Product,
          2 * entriesOf(form.batch) * tiled(form.m) * tiled(form.n) * entriesOf(form.k),
          bytesOf(getOperation()), typeOf(getX()).isNarrow()};
}

Call EinsumOp::getCall(Alignments alignmentOf) {
  const ProductForm form(*this);
  auto matrices = [&](Value tensor, DimsRef rows, DimsRef columns) {
    const auto [batch, row, column] =
        asMatrices(tensor, form.batch, rows, columns).value_or(MatrixStrides());
    return Fields{
        {"batch", batch}, {"row", row}, {"column", column}, {"alignment", alignmentOf(tensor)}};
  };
  const bool adds = getAccumulator() != nullptr, hasBias = getBias() && !adds;
  Call call{.kernel = "product",
            .list = "products",
            .shape = {{"batch", numElements(form.batch)},
                      {"m", numElements(form.m)},
                      {"n", numElements(form.n)},
                      {"k", numElements(form.k)},
                      {"a", matrices(form.a->get(), form.m, form.k)},
                      {"b", matrices(form.b->get(), form.k, form.n)},
                      {"c", matrices(getResult(), form.m, form.n)},
                      {"operands", precisionOf(getX())},
                      {"result", precisionOf(getResult())},
                      {"has_bias", hasBias},
                      {"bias_alignment", hasBias ? alignmentOf(getBias()) : 0},
                      {"adds", adds}},
            .arguments = {Pointer{form.a->get()}, Pointer{form.b->get()}, Pointer{getResult()}}};
  if (hasBias) call.arguments.emplace_back(Pointer{getBias()});
  return call;
}

}  // namespace meshc::named
