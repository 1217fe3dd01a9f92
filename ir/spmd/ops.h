#pragma once

#include "ir/named/types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ir/spmd/dialect.h.inc"
#define GET_OP_CLASSES
#include "ir/spmd/ops.h.inc"

namespace meshc::spmd {

/// Whether `op` moves data between devices. It has a result for each operand.
inline bool isCollective(mlir::Operation* op) {
  return llvm::isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp, PermuteOp, StartBucketOp,
                   GatherAheadOp>(op);
}

/// The axes of a collective's group.
inline Axes axesOf(mlir::Operation* op) {
  return llvm::cast<mlir::DenseI64ArrayAttr>(*op->getInherentAttr("axes")).asArrayRef().vec();
}

}  // namespace meshc::spmd
