#pragma once

#include "ir/named/types.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "ir/spmd/dialect.h.inc"
#include "ir/spmd/enums.h.inc"
#define GET_OP_CLASSES
#include "ir/spmd/ops.h.inc"

namespace meshc::spmd {

/// Whether `op` moves data between devices. It has a result for each operand.
inline bool isCollective(mlir::Operation* op) {
  return llvm::isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp, PermuteOp, StartOp>(op);
}

/// Whether `op` starts a collective of that kind. It may be null.
inline bool starts(mlir::Operation* op, CollectiveKind kind) {
  auto start = llvm::dyn_cast_if_present<StartOp>(op);
  return start && start.getKind() == kind;
}

/// The buffer that a wait gives `value` from, and what a wait gives for `buffer`. Where there is no
/// such wait, both return their argument.
mlir::Value beforeWait(mlir::Value value);
mlir::Value afterWait(mlir::Value buffer);

/// The op's name without its dialect, or the kind of collective that it starts.
llvm::StringRef shortNameOf(mlir::Operation* op);

/// The axes of a collective's group.
inline Axes axesOf(mlir::Operation* op) {
  return llvm::cast<mlir::DenseI64ArrayAttr>(*op->getInherentAttr("axes")).asArrayRef().vec();
}

}  // namespace meshc::spmd
