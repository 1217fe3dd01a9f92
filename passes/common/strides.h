// How values lie in memory. Slices and reshapes are views; every other value is dense.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

inline bool isView(mlir::Operation* op) { return llvm::isa<named::ReshapeOp, named::SliceOp>(op); }
/// The value whose buffer `value` is, or is a view of.
mlir::Value rootOf(mlir::Value value);

/// Dimensions of size 1 have no bearing on memory.
named::Dims withoutUnits(named::DimsRef dims);

/// In elements, by name. A dimension that is absent or has size 1 has stride 0.
using Strides = llvm::SmallDenseMap<mlir::StringAttr, int64_t, 8>;

Strides denseStrides(named::DimsRef dims);
/// Needs every reshape on the way to be a view.
Strides stridesOf(mlir::Value value);
bool isDense(mlir::Value value);
/// The result's strides, if the operand's allow a view.
std::optional<Strides> viewStrides(named::ReshapeOp reshape);

/// The one stride with which `dims`, in this order, can be walked.
std::optional<int64_t> mergedStride(named::DimsRef dims, const Strides& strides);

/// A batch of matrices whose rows or columns are contiguous.
struct MatrixStrides {
  int64_t batch, row, column;
};
std::optional<MatrixStrides> asMatrices(mlir::Value value, named::DimsRef batch,
                                        named::DimsRef rows, named::DimsRef columns);

/// An einsum as c = a b, where c has contiguous rows. The groups of dimensions take their order
/// from the result, and `k` from the larger operand.
struct ProductForm {
  explicit ProductForm(named::EinsumOp op);

  mlir::OpOperand *a, *b;
  named::Dims batch, m, n, k;
};

/// The product's bias if that is a whole tensor, which it then adds to in place.
inline mlir::Value addendOf(named::EinsumOp op) {
  return op.getBias() && op.getBias().getType() == op.getType() ? op.getBias() : mlir::Value();
}

/// A scatter as `groups` tables of `rows` x `width`, each with `tokens` updates.
struct ScatterForm {
  explicit ScatterForm(named::ScatterOp op);

  named::Dims groups, tokens, width;
  named::Dimension rows;
};

}  // namespace meshc
