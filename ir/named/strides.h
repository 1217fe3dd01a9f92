// How values lie in memory. Slices and reshapes are views; every other value is dense.
#pragma once

#include "ir/named/ops.h"

namespace meshc::named {

inline bool isView(mlir::Operation* op) { return llvm::isa<ReshapeOp, SliceOp>(op); }
/// The value whose buffer `value` is, or is a view of.
mlir::Value rootOf(mlir::Value value);

/// Dimensions of size 1 have no bearing on memory.
Dims withoutUnits(DimsRef dims);

/// In elements, by name. A dimension that is absent or has size 1 has stride 0.
using Strides = llvm::SmallDenseMap<mlir::StringAttr, int64_t, 8>;

Strides denseStrides(DimsRef dims);
/// Needs every reshape on the way to be a view.
Strides stridesOf(mlir::Value value);
bool isDense(mlir::Value value);
/// The result's strides, if the operand's allow a view.
std::optional<Strides> viewStrides(ReshapeOp reshape);

/// The one stride with which `dims`, in this order, can be walked.
std::optional<int64_t> mergedStride(DimsRef dims, const Strides& strides);

/// A batch of matrices whose rows or columns are contiguous.
struct MatrixStrides {
  int64_t batch, row, column;
};

std::optional<MatrixStrides> asMatrices(mlir::Value value, DimsRef batch, DimsRef rows,
                                        DimsRef columns);
/// As a kernel takes them, for a tensor at a multiple of `alignment` bytes.
Fields fieldsOf(MatrixStrides strides, int64_t alignment);

/// How many elements into its root a view begins.
int64_t startInRoot(mlir::Value value);

/// Makes the op read a dense copy of `operand`, with its dimensions in `order`.
void copyOperand(mlir::OpOperand& operand, DimsRef order);
/// The same, unless it already lies so.
void makeDense(mlir::OpOperand& operand, DimsRef order);
/// The op writes `result` in `order`, and a copy restores the order that its users expect.
void reorderResult(mlir::Value result, DimsRef order);

}  // namespace meshc::named
