// Records an update whose tables `Update::make_tables_sparse` may have cut down to some rows.
#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

/// Those that the gradient of `loss` reaches.
llvm::DenseSet<mlir::Value> valuesWithGradient(mlir::Value loss);

/// The variable that `value` is, or holds the looked-up rows of; null if there is none.
named::ReadOp readBehind(mlir::Value value);

/// The axes of a state of `parameter` as files hold it: with all rows, not just those looked up.
std::vector<Shape> withAllRows(Recorder& r, const Update::Parameter& parameter,
                               std::vector<Shape> axes);
/// Of the `state` with `axes`, the rows that `parameter` has.
Tensor stateInRows(Recorder& r, const Update::Parameter& parameter, const std::vector<Shape>& axes,
                   named::ReadOp state);

/// Assigns `value` to a variable, or to the rows of one that `target` is.
void assignWholeOrRows(Recorder& r, mlir::Value target, named::Expr value);

/// Once the optimizer has run.
void finishSparseUpdate(Recorder& r);

}  // namespace meshc
