// What `Update::make_tables_sparse` leaves for the rest of the update's recording.
#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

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
