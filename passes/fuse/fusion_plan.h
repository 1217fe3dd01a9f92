// Which values become results of kernels, and which of those share a kernel.
#pragma once

#include <variant>

#include "ir/named/ops.h"

namespace meshc {

inline bool isLoopOp(mlir::Operation* op) {
  return llvm::isa<named::Fusible, named::ReduceOp, named::PartialReduceOp>(op);
}

/// An anchor is a result of a loop op that is computed once. The loop ops between anchors are
/// computed again wherever they are needed, from their leaves: anchors and results of other ops.
class Anchors {
 public:
  /// Each leaf, with whether it is read at other positions than the one being computed.
  using Leaves = llvm::SmallMapVector<mlir::Value, bool, 4>;

  explicit Anchors(named::FunctionOp function);

  bool contains(mlir::Value value) const { return anchors.contains(value); }
  const Leaves& leavesOf(mlir::Value value) const { return leaves.at(value); }
  /// Whether `value` is known without the weights, as a count of labels is.
  bool followsFromInputs(mlir::Value value) const { return fromInputs.contains(value); }

 private:
  bool mustBeComputedOnce(mlir::Operation* op) const;
  bool isTable(mlir::Value value) const;

  llvm::DenseSet<mlir::Value> anchors, fromInputs;
  /// The values that take a transcendental function, or a random draw, to compute from leaves.
  llvm::DenseSet<mlir::Value> costly;
  llvm::DenseMap<mlir::Value, Leaves> leaves;
};

/// The anchors of one kernel. Each spans `domain`, or only the rows, or reduces `domain` to them.
struct LoopGroup {
  llvm::SmallVector<mlir::Value> members;
  named::Dims domain;
  /// What the group's reductions remove from the domain.
  named::Dims columns;
  /// Counts the parts of its partial reductions, if any. They are all that it reduces, or else they
  /// sum over its rows, beside the reductions along `columns`.
  named::Dims parts;
  /// The members that something outside the kernel reads.
  llvm::SetVector<mlir::Value> outputs;

  /// Whether the reductions run along the innermost dimension.
  bool reducesInnermost() const;
  bool dividesColumns() const { return !parts.empty() && !reducesInnermost(); }
};

/// A kernel, or an op that is not a loop op.
using Task = std::variant<LoopGroup, mlir::Operation*>;

/// The work of `block`, in an order in which it can run. Nested blocks must be fused already.
std::vector<Task> planFusion(mlir::Block& block, const Anchors& anchors);

}  // namespace meshc
