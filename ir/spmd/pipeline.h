#pragma once

#include "ir/spmd/ops.h"
#include "ir/spmd/timetable.h"

#define GET_OP_CLASSES
#include "ir/spmd/pipeline.h.inc"

namespace meshc::spmd {

mlir::ArrayAttr timetableAttr(mlir::Builder& b, const Timetable& timetable);

/// Whether `op` lies beside a pipeline's stacks, where only the first or the last stage runs it.
bool runsOnOneStage(mlir::Operation* op);

/// The stage that `stage` sends the buffers of `task` to, or receives them from.
inline size_t peerOf(TaskOp task, Turn::Verb verb, size_t stage) {
  const size_t stages = llvm::cast<PipelineOp>(task->getParentOp()).getNumStages();
  return (stage + ((verb == Turn::Send) != task.getReverse() ? 1 : stages - 1)) % stages;
}

}  // namespace meshc::spmd
