#pragma once

#include "ir/named/local_builder.h"

namespace meshc::spmd {

class DeviceBuilder final : public named::LocalBuilder {
 public:
  using LocalBuilder::LocalBuilder;
  /// Builds in front of `op`, at its location.
  DeviceBuilder(const Layout& layout, mlir::Operation* op) : LocalBuilder(layout, op->getLoc()) {
    setInsertionPoint(op);
  }

  named::Expr deviceIndex(const Axes& axes) override;
  named::Expr allReduce(named::Reduction reduction, mlir::Value x, const Axes& axes) override;
  named::Expr allGather(mlir::Value x, mlir::StringAttr dim, const Axes& axes) override;
  named::Expr ownSlice(mlir::Value x, mlir::StringAttr dim, const Axes& axes) override;
  named::Expr allToAll(mlir::Value x, mlir::StringAttr split, mlir::StringAttr concat,
                       const Axes& axes) override;
  named::Expr permute(mlir::Value x, const Axes& axes, int64_t shift, bool transpose) override;
};

}  // namespace meshc::spmd
