#pragma once

#include "ir/spmd/pipeline.h"
#include "passes/generate/description.h"

namespace meshc {

/// In C++: how often the body of `scan` runs, and its highest index.
std::string turnsOf(named::ScanOp scan);
std::string lastTurnOf(named::ScanOp scan);

/// Prints the loop over the microbatches, or over a stage's turns.
void printPipelineLoop(spmd::PipelineOp pipeline, Description& description, CodeWriter& out,
                       llvm::function_ref<void(mlir::Block&)> printTask);

}  // namespace meshc
