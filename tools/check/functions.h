// Which functions an executable has, and the batch at which the model is recorded for each.
#pragma once

#include "tools/check/validation.h"

namespace meshc {

/// The function that runs the model without training it, `evaluate` or `predict`, at its own batch.
/// It is the source's own, and null if no input has examples. Throws Failure.
named::FunctionOp recordedInference(const Validation& validation, const Options& options);

/// The same for a batch of `rows`, or null if the model cannot take that many.
named::FunctionOp inferenceOfRows(const Validation& validation, const Options& options,
                                  int64_t rows);

/// The program with all its functions, laid out and compiled up to `last`. Throws Failure.
mlir::OwningOpRef<mlir::ModuleOp> compileProgram(const Validation& validation,
                                                 const Options& options, Phase last);

}  // namespace meshc
