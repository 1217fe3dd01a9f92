// Between `split-microbatches` and `form-pipeline`, the microbatches are one more mesh dimension.
#pragma once

#include "ir/named/examples.h"
#include "ir/spmd/ops.h"

namespace meshc {

inline int64_t microbatchAxis(const Layout& withMicrobatches) {
  return std::ssize(withMicrobatches.mesh) - 1;
}

/// Whether `op` is an all-reduce over the microbatches, and maybe over devices too.
bool isAccumulation(mlir::Operation* op);

/// The axes along which the layout makes `op` a pipeline; none if it is no scan over layers.
Axes stageAxesOf(mlir::Operation* op, const Layout& layout);
/// Of all the model's stacks, so that all its functions place layers alike.
llvm::SetVector<mlir::StringAttr> stackDims(named::FunctionOp function);
/// The axes that split the first of those that is split.
Axes pipelineAxes(named::FunctionOp function, const Layout& layout);

/// `layout`, with the layers of interleaved stacks dealt out in rounds.
Layout withRounds(named::FunctionOp function, Layout layout);

/// Whether the step has a loop over microbatches, which a pipeline has even for one.
bool accumulates(named::FunctionOp function);

/// The own slice, as a gather at the device's index.
mlir::Value gatherOwnSlice(const Layout& layout, spmd::OwnSliceOp slice);

}  // namespace meshc
