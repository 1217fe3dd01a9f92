// The bytes of the arena that a value takes, as a function of the enclosing loops' indices.
#pragma once

#include "passes/schedule/loop_indices.h"

namespace meshc {

/// A number for each of some indices. The parity of a scan's index counts as one more.
using PerIndex = llvm::SmallDenseMap<mlir::AffineExpr, int64_t, 4>;

/// How many positions each index of a scan or a task takes.
PerIndex positionsOf(mlir::Operation* loop);

struct Footprint {
  /// As the plan places `value`, which must be dense.
  static Footprint of(mlir::Value value);
  static Footprint of(named::VariableOp variable);

  /// The part of `bytes` that `index` picks, if this is an array of such parts; the first if it is
  /// null.
  Footprint part(mlir::AffineExpr index, int64_t bytes) const;
  /// Where this lies when `index` is `position`.
  Footprint at(mlir::AffineExpr index, int64_t position) const;
  /// Where it lies at any time while a loop takes its `positions`.
  Footprint across(const PerIndex& positions) const;

  bool operator==(const Footprint&) const = default;

  /// With every index at 0.
  int64_t begin, end;
  /// None is 0.
  PerIndex strides = PerIndex();
};

}  // namespace meshc
