// Finds an order for a block's ops in which computing hides the exchanges.
#pragma once

#include "passes/common/nominal_costs.h"

namespace meshc {

class ListSchedule {
 public:
  ListSchedule(mlir::Block& block, const NominalCosts& costs);

  /// No op passes more than `reach` kernels and exchanges.
  llvm::SmallVector<mlir::Operation*> orderWithin(size_t reach) const;

 private:
  enum class Kind : uint8_t { Free, Kernel, Heavy, Start, Wait };
  /// Nodes are numbered in the block's order.
  struct Node {
    mlir::Operation* op;
    Kind kind;
    /// Of its computing, or of the exchange that it starts.
    double cost;
    bool leavesNode;
    llvm::SmallVector<size_t> before;
    /// The most urgent start that depends on it. Less is more urgent.
    size_t rank = SIZE_MAX;
  };
  class Run;

  static Kind kindOf(mlir::Operation* op);
  void keepOverwritesLate(mlir::Value target, mlir::Value contents);
  void rankByStarts();

  std::vector<Node> nodes;
  llvm::DenseMap<mlir::Operation*, size_t> numbers;
};

}  // namespace meshc
