#pragma once

#include "ir/named/builder.h"

namespace meshc::named {

/// Dimensions that are about to grow. Their new entries may hold anything, NaN included, so each op
/// that would let them reach a true entry first overwrites them. Types still have the true sizes.
class Padding {
 public:
  /// A dimension that cannot be padded exactly.
  struct Refusal {
    mlir::Operation* op;
    Dimension dim;
    std::string reason;
  };

  int64_t paddedSize(Dimension dim) const {
    return sizes.lookup_or({dim.name, dim.size}, dim.size);
  }
  void setPaddedSize(Dimension dim, int64_t size) { sizes[{dim.name, dim.size}] = size; }
  bool isEmpty() const { return sizes.empty(); }
  bool pads(Dimension dim) const { return paddedSize(dim) != dim.size; }

  /// True at the true entries of `dim`.
  static Expr isTrueEntry(Builder& b, Dimension dim);
  /// Makes `operand` hold `value` in the padding of those of `dims` that it has.
  void fill(mlir::OpOperand& operand, DimsRef dims, double value) const;
  /// Ids along `dim` that would find its padding find nothing instead.
  void keepIdsOut(mlir::OpOperand& ids, Dimension dim) const;
  /// Records that `op` cannot work with any of `dims` padded.
  void refuse(mlir::Operation* op, DimsRef dims, llvm::StringRef reason);

  std::vector<Refusal> refusals;
  /// The layers of pipelines, whose stages skip the padding.
  llvm::DenseSet<mlir::StringAttr> stacks;

 private:
  llvm::DenseMap<std::pair<mlir::StringAttr, int64_t>, int64_t> sizes;
};

}  // namespace meshc::named
