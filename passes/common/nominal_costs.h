// Rough times for the passes that overlap exchanges, in the operations that a product would do
// meanwhile. They depend on the target alone, so that `check` and `build` give one program.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

class NominalCosts {
 public:
  explicit NominalCosts(named::FunctionOp function);

  /// Of what `op` computes, and a scan in all its turns.
  double ofComputing(mlir::Operation* op) const;
  double ofCopying(mlir::Value value) const;
  /// Of a collective, or of the start of one.
  double ofExchange(mlir::Operation* op) const;
  double ofLaunch() const { return static_cast<double>(target.getLaunchCost()); }
  /// Exchanges within a node do not hold up those between nodes.
  bool leavesNode(mlir::Operation* exchange) const;

 private:
  named::TargetAttr target;
  Layout layout;
};

}  // namespace meshc
