// Puts off sums along one mesh dimension, so that the linear ops behind them work on partial sums.
//
// A deferred value that is the same on all devices of the axis becomes a partial sum of itself. One
// that differs between them, as `per_example + mean` does, keeps only its total over the devices,
// and so may be read by nothing but linear ops that lead to a sum along the axis.
#pragma once

#include "ir/spmd/ops.h"
#include "passes/common/variance.h"

namespace meshc {

bool isSumAlong(mlir::Operation* op, int64_t axis);
/// The operands in which an op is jointly linear, if `use` is one of them. An exchange along `axis`
/// does not count as linear.
llvm::SmallVector<mlir::OpOperand*> linearTermsAround(mlir::OpOperand& use, int64_t axis);

/// `x` where the coordinate along `axis` is 0, and zero elsewhere: a partial sum that adds up to
/// `x`.
named::Expr onFirstOnly(named::Expr x, int64_t axis);

class Deferral {
 public:
  /// Nothing within a scan gets a complete sum. Elsewhere, `takesPartial` tells which uses do not.
  Deferral(llvm::ArrayRef<spmd::AllReduceOp> sums, int64_t axis, const Variance& variance,
           llvm::function_ref<bool(mlir::OpOperand&)> takesPartial);

  /// An op that cannot do without the complete result of `sum`.
  struct Obstacle {
    spmd::AllReduceOp sum;
    mlir::Operation* reader;
  };
  std::optional<Obstacle> obstacle;
  /// The partial values that other ops read, with those uses.
  llvm::MapVector<mlir::Value, llvm::SmallVector<mlir::OpOperand*>> exits;
  /// Whether a deferred value meets one that differs along the axis, or is summed along it again.
  bool meetsVarying = false;

  /// Needs no obstacle. The caller must see that the exits are summed along the axis.
  void apply(int64_t ways);

 private:
  void spread(mlir::Value value, llvm::function_ref<bool(mlir::OpOperand&)> takesPartial);
  void checkLinear(mlir::OpOperand& use);
  void addTerms(mlir::OpOperand& use);
  void addTerm(mlir::OpOperand& term, bool ofVarying);
  void block(mlir::Value value, mlir::Operation* reader);

  llvm::SmallVector<spmd::AllReduceOp> sums;
  int64_t axis;
  const Variance& variance;
  /// Each deferred value, with one of the sums that it comes from.
  llvm::MapVector<mlir::Value, spmd::AllReduceOp> deferred;
  llvm::SmallVector<mlir::OpOperand*> computedWith;
  /// Complete terms that join partial ones, and partial terms that join varying ones.
  llvm::SetVector<mlir::OpOperand*> takenOnce, scaledUp;
};

/// The ops within the scan that reduce along `axis`.
llvm::SmallVector<spmd::AllReduceOp> reductionsAlong(named::ScanOp scan, int64_t axis);

}  // namespace meshc
