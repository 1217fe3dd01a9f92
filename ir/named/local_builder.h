#pragma once

#include "ir/named/builder.h"

namespace meshc::named {

/// Builds one device's program. Its arguments are dimensions of the global program.
/// `spmd::DeviceBuilder` supplies the exchanges.
class LocalBuilder : public Builder {
 public:
  LocalBuilder(const Layout& layout, mlir::Location loc)
      : Builder(loc, loc.getContext()), layout(layout) {}
  virtual ~LocalBuilder() = default;

  /// Without the mesh dimensions of size 1.
  Axes axesOf(Dimension dim) const { return layout.splittingAxesOf(dim.name.getValue()); }
  /// The axes of all of `dims`, ascending.
  Axes axesOfAll(DimsRef dims) const;
  bool isSplit(Dimension dim) const { return !axesOf(dim).empty(); }
  Dimension localDim(Dimension dim) const {
    return {dim.name, dim.size / layout.ways(axesOf(dim))};
  }
  NamedType localType(mlir::Type global) const;

  /// Where this device's slice begins along `dim`.
  Expr startOf(Dimension dim);
  /// The global positions of this device's slice along `dim`.
  Expr positions(Dimension dim);

  /// This device's index along `axes`, as a scalar.
  virtual Expr deviceIndex(const Axes& axes) = 0;
  /// These three return `x` itself if `axes` is empty.
  virtual Expr allReduce(Reduction reduction, mlir::Value x, const Axes& axes) = 0;
  virtual Expr allGather(mlir::Value x, mlir::StringAttr dim, const Axes& axes) = 0;
  virtual Expr ownSlice(mlir::Value x, mlir::StringAttr dim, const Axes& axes) = 0;
  virtual Expr allToAll(mlir::Value x, mlir::StringAttr split, mlir::StringAttr concat,
                        const Axes& axes) = 0;
  virtual Expr permute(mlir::Value x, const Axes& axes, int64_t shift, bool transpose) = 0;

  /// A copy of `op`, without regions, that takes `operands` and has results of local types.
  mlir::Operation* cloneLocally(mlir::Operation* op, mlir::ValueRange operands);

  const Layout& layout;
  /// The result is partitioned again, so an op that this layout does not cut into must stay as it
  /// is.
  bool isIntermediate = false;
};

}  // namespace meshc::named
