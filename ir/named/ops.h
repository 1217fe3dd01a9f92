#pragma once

#include "ir/named/attributes.h"
#include "ir/named/interfaces.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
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
inline FunctionOp mainFunctionOf(mlir::ModuleOp module) {
  return programOf(module).getMainFunction();
}

/// Of the program that `op` is, or lies in.
ProgramOp programAround(mlir::Operation* op);
DimsRef meshOf(mlir::Operation* op);
Layout layoutOf(mlir::Operation* op);
TargetAttr targetOf(mlir::Operation* op);

/// How often the scans around `op` run it.
double repeatsOf(mlir::Operation* op);

/// Whether `op` is a library call that multiplies: the costly kind of op.
bool multiplies(mlir::Operation* op);
/// Whether `op` or one within it does.
bool writesCache(mlir::Operation* op);

}  // namespace meshc::named
