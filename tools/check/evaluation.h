// The evaluation: the model recorded again, and compiled as a second program of the executable.
#pragma once

#include "passes/schedule/summary.h"
#include "tools/check/validation.h"

namespace meshc {

/// The evaluation as the model builds it, at its own batch. It is the source's own, and null if no
/// input has examples. Throws Failure.
mlir::ModuleOp recordedEvaluation(const Validation& validation, const Options& options);

/// The same for a batch of `rows`, or null if the model cannot take that many.
mlir::ModuleOp evaluationOfRows(const Validation& validation, const Options& options, int64_t rows);

/// Compiles the evaluation into the scheduled `training`, whose arena grows if it must. Returns
/// what the evaluation costs by itself. Throws Failure.
std::optional<Summary> addEvaluation(mlir::ModuleOp training, const Validation& validation,
                                     const Options& options);

}  // namespace meshc
