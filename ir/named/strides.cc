#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {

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

Fields fieldsOf(MatrixStrides strides, int64_t alignment) {
  return {{"batch", strides.batch},
          {"row", strides.row},
          {"column", strides.column},
          {"alignment", alignment}};
}

int64_t startInRoot(Value value) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr || !isView(op)) return 0;
  auto slice = dyn_cast<SliceOp>(op);
  return startInRoot(op->getOperand(0)) +
         (slice ? slice.getStartAttr().getInt() * stridesOf(slice.getX()).lookup(slice.getDimAttr())
                : 0);
}

void copyOperand(OpOperand& operand, DimsRef order) {
  Builder b(operand.getOwner());
  operand.set(denseCopy(b(operand.get()), order));
}

void makeDense(OpOperand& operand, DimsRef order) {
  if (stridesOf(operand.get()) != denseStrides(order)) copyOperand(operand, order);
}

void reorderResult(Value result, DimsRef order) {
  const DimsRef expected = dimsOf(result);
  if (expected == order) return;
  Builder b(result.getDefiningOp());
  b.setInsertionPointAfterValue(result);
  result.setType(typeOf(result).withDims(order));
  const Value restored = denseCopy(b(result), expected);
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

}  // namespace meshc::named
