// What `--lora` and `--freeze` make of a model once it has run, before its update is recorded.
#pragma once

#include "ir/dsl/recorder.h"

namespace meshc {

void markNewHeads(Recorder& r);

/// Adds a low-rank term to each product with a targeted weight, and freezes the rest.
void addAdapters(Recorder& r);

void freezeParameters(Recorder& r);
/// Applies as soon as `state` is declared, since a model may compute otherwise if it is frozen.
void freezeState(Recorder& r, named::VariableOp state);

/// The parameter as a function's ops see it: its read, and the slices that stacks take of that.
llvm::SmallVector<mlir::OpOperand*> usesOf(const Recorder::Parameter& parameter);

/// Numbers the variable's stored tensors, in the order of their names.
Tensor itemNumbers(Recorder& r, named::VariableOp variable);

/// Whether ids index it, as they do an embedding's rows and a head's.
bool isIndexed(Recorder& r, const Recorder::Parameter& parameter);

}  // namespace meshc
