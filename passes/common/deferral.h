// Takes sums along one mesh dimension out of a scan, which then works on partial sums.
#pragma once

#include "ir/spmd/ops.h"
#include "passes/common/variance.h"

namespace meshc {

/// `x` where the coordinate along `axis` is 0, and zero elsewhere: a partial sum that adds up to
/// `x`.
named::Expr onFirstOnly(named::Expr x, int64_t axis);

class Deferral {
 public:
  /// `sums` lie in the body of `scan`.
  Deferral(named::ScanOp scan, llvm::ArrayRef<spmd::AllReduceOp> sums, int64_t axis,
           const Variance& variance);

  /// An op that needs one of the complete sums, if any.
  mlir::Operation* obstacle() const { return needsComplete; }
  /// The scan's results that would be left partial.
  llvm::ArrayRef<mlir::Value> results() const { return partialResults.getArrayRef(); }

  /// Needs no obstacle. The caller must then sum `results` along the axis.
  void apply();

 private:
  bool accept(llvm::ArrayRef<mlir::OpOperand*> terms, mlir::Operation* op);

  llvm::SmallVector<spmd::AllReduceOp> sums;
  int64_t axis;
  const Variance& variance;
  llvm::SetVector<mlir::Value> partial, partialResults;
  /// Complete terms that are added to partial ones.
  llvm::SetVector<mlir::OpOperand*> complete;
  mlir::Operation* needsComplete = nullptr;
};

/// The ops of the scan's body that reduce along `axis`.
llvm::SmallVector<spmd::AllReduceOp> reductionsAlong(named::ScanOp scan, int64_t axis);

}  // namespace meshc
