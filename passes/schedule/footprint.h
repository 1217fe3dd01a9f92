// The bytes of the arena that a value takes, as a function of the enclosing loops' indices.
#pragma once

#include "ir/spmd/pipeline.h"

namespace meshc {

/// A number for each `spmd::Index`.
using PerIndex = std::array<int64_t, spmd::getMaxEnumValForIndex() + 1>;

/// How many positions each index takes in a scan or a task; 0 for an index that is not its own.
PerIndex positionsOf(mlir::Operation* loop);

struct Footprint {
  /// As the plan places `value`, which must be dense.
  static Footprint of(mlir::Value value);

  /// The part of `bytes` that `index` picks, if this is an array of such parts.
  Footprint part(spmd::Index index, int64_t bytes) const;
  /// Where this lies when `index` is `position`.
  Footprint at(spmd::Index index, int64_t position) const;
  /// Where it lies at any time while a loop takes its `positions`.
  Footprint across(const PerIndex& positions) const;

  int64_t& stride(spmd::Index index) { return strides[static_cast<size_t>(index)]; }
  bool operator==(const Footprint&) const = default;

  /// With every index at 0.
  int64_t begin, end;
  PerIndex strides{};
};

}  // namespace meshc
