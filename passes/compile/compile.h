#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ir/named/ops.h"

namespace meshc {

/// In order. `Build` is the model's own run, and `Generate` prints what `Schedule` leaves.
enum class Phase : uint8_t {
  Build,
  Decode,
  Evaluate,
  Differentiate,
  Validate,
  Partition,
  Recompute,
  Communicate,
  Fuse,
  Schedule,
  Generate
};

inline constexpr std::array<std::string_view, 11> kPhaseNames{
    "build",     "decode",      "evaluate", "differentiate", "validate", "partition",
    "recompute", "communicate", "fuse",     "schedule",      "generate"};

/// A search may skip the proofs that a compiled program is well formed, and what only shortens its
/// code.
enum class Checks : uint8_t { Made, Skipped };

struct CompileError {
  mlir::Diagnostic diagnostic;
  /// Null if a pass over the whole program failed.
  named::FunctionOp function;
};

/// Runs the passes of the phases from `first` to `last`, and gives the first error, if any.
std::optional<CompileError> compile(named::ProgramOp program, Phase first, Phase last,
                                    Checks checks = Checks::Made);

}  // namespace meshc
