#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "mlir/IR/BuiltinOps.h"

namespace meshc {

/// In order. `Build` is the model's own run, and `Generate` prints what `Schedule` leaves.
enum class Phase : uint8_t {
  Build,
  Differentiate,
  Validate,
  Partition,
  Recompute,
  Communicate,
  Fuse,
  Schedule,
  Generate
};

inline constexpr std::array<std::string_view, 9> kPhaseNames{
    "build",       "differentiate", "validate", "partition", "recompute",
    "communicate", "fuse",          "schedule", "generate"};

/// A search may skip the proofs that a compiled program is well formed.
enum class Checks : uint8_t { Made, Skipped };

/// Runs the passes of the phases from `first` to `last`.
mlir::LogicalResult runPhases(mlir::ModuleOp module, Phase first, Phase last,
                              Checks checks = Checks::Made);

}  // namespace meshc
