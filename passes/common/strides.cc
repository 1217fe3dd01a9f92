#include "passes/common/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

Value rootOf(Value value) {
  Operation* op = value.getDefiningOp();
  return op != nullptr && isView(op) ? rootOf(op->getOperand(0)) : value;
}

Dims withoutUnits(DimsRef dims) {
  return llvm::filter_to_vector<4>(dims, [](Dimension dim) { return dim.size != 1; });
}

Strides denseStrides(DimsRef dims) {
  Strides strides;
  for (const auto [i, dim] : llvm::enumerate(dims)) {
    if (dim.size != 1) strides[dim.name] = numElements(dims.drop_front(i + 1));
  }
  return strides;
}

Strides stridesOf(Value value) {
  if (auto reshape = value.getDefiningOp<ReshapeOp>())
    return viewStrides(reshape).value_or(Strides());
  auto slice = value.getDefiningOp<SliceOp>();
  if (!slice) return denseStrides(dimsOf(value));
  Strides strides = stridesOf(slice.getX());
  if (sizeAlong(value, slice.getDimAttr()) == 1) strides.erase(slice.getDimAttr());
  return strides;
}

bool isDense(Value value) { return stridesOf(value) == denseStrides(dimsOf(value)); }

/// Takes the shortest runs of old and new dimensions that hold equally many entries, in turn.
std::optional<Strides> viewStrides(ReshapeOp reshape) {
  const Dims allOld = withoutUnits(dimsOf(reshape.getX())), allNew = withoutUnits(dimsOf(reshape));
  const Strides given = stridesOf(reshape.getX());
  Strides strides;
  for (DimsRef from = allOld, to = allNew; !from.empty();) {
    size_t i = 1, j = 1;
    while (const int64_t excess = numElements(from.take_front(i)) - numElements(to.take_front(j))) {
      ++(excess < 0 ? i : j);
    }
    const std::optional<int64_t> unit = mergedStride(from.take_front(i), given);
    if (!unit) return std::nullopt;
    for (const auto& [name, stride] : denseStrides(to.take_front(j)))
      strides[name] = stride * *unit;
    from = from.drop_front(i);
    to = to.drop_front(j);
  }
  return strides;
}

std::optional<int64_t> mergedStride(DimsRef dims, const Strides& strides) {
  const Dims walked = withoutUnits(dims);
  const int64_t unit = walked.empty() ? 0 : strides.lookup(walked.back().name);
  for (const auto& [name, stride] : denseStrides(walked)) {
    if (strides.lookup(name) != stride * unit) return std::nullopt;
  }
  return unit;
}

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

ProductForm::ProductForm(EinsumOp op) : a(&op.getXMutable()), b(&op.getYMutable()) {
  const Dims result = withoutUnits(dimsOf(op));
  if (!result.empty() && !has(dimsOf(b->get()), result.back().name)) std::swap(a, b);
  const DimsRef left = dimsOf(a->get()), right = dimsOf(b->get());
  batch = common(common(dimsOf(op), left), right);
  m = without(dimsOf(op), right);
  n = without(dimsOf(op), left);
  k = without(numElements(left) >= numElements(right) ? left : right, dimsOf(op));
}

ScatterForm::ScatterForm(ScatterOp op)
    : groups(common(dimsOf(op), dimsOf(op.getIds()))),
      tokens(without(dimsOf(op.getIds()), dimsOf(op))),
      width(named::replace(without(dimsOf(op), groups), op.getDimAttr(), {})),
      rows(*lookUp(dimsOf(op), op.getDimAttr())) {}

}  // namespace meshc
