#pragma once

#include "ir/named/interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace meshc::named {
bool broadcastsByName(mlir::Operation* op);
}  // namespace meshc::named

#define GET_OP_CLASSES
#include "ir/named/ops.h.inc"

namespace meshc::named {

/// No user's mesh dimension has a space in its name.
inline constexpr const char* kMicrobatchAxis = "micro batch";

/// The one program of a module.
inline ProgramOp programOf(mlir::ModuleOp module) { return *module.getOps<ProgramOp>().begin(); }

}  // namespace meshc::named
