#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Along which mesh dimensions each value of a partitioned program may differ between devices.
class Variance {
 public:
  /// `layout` places the inputs and variables.
  Variance(named::FunctionOp function, const Layout& layout);

  bool varies(mlir::Value value, int64_t axis) const {
    return (axes.lookup(value) >> axis & 1) != 0;
  }

 private:
  void visit(mlir::Operation* op);
  void visitScan(named::ScanOp scan);

  const Layout& layout;
  /// One bit for each mesh dimension.
  llvm::DenseMap<mlir::Value, uint32_t> axes;
};

}  // namespace meshc
