#pragma once

#include "ir/spmd/pipeline.h"
#include "passes/generate/description.h"

namespace meshc {

/// Prints the loop over the microbatches, or over a stage's turns.
void printPipelineLoop(spmd::PipelineOp pipeline, Description& description, CodeWriter& out,
                       llvm::function_ref<void(mlir::Block&)> printTask);

}  // namespace meshc
