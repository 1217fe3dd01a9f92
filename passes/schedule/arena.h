// What `plan-arena` leaves in the program.
#pragma once

#include "ir/named/ops.h"
#include "mlir/IR/AffineExpr.h"

namespace meshc {

/// Of every buffer. The runtime's scalars take the first such block.
inline constexpr int64_t kArenaAlignment = 256;

/// The value's byte offset in the arena, in terms of the indices of `loop_indices.h`.
mlir::AffineExpr placeOf(mlir::Value value);
/// The same for a value outside all loops.
inline int64_t offsetOf(mlir::Value value) {
  return llvm::cast<mlir::AffineConstantExpr>(placeOf(value)).getValue();
}
/// The largest power of two, up to the arena's, that divides the value's address in every turn.
int64_t alignmentOf(mlir::Value value);

/// Tokens lie nowhere, and the runtime keeps its scalars in front of the first buffer.
bool hasBuffer(mlir::Value value);

/// `Staging` holds parameters or gradients only on their way into or out of a collective.
enum class BufferKind : uint8_t { Parameters, Gradients, Optimizer, Activations, Staging, Cache };

struct PlacedBuffer {
  BufferKind kind;
  int64_t bytes;
  /// Steps of the schedule, counting each loop's body once.
  int64_t first, last;
  /// The first value that it holds, or else the variable that the function does not read.
  mlir::Value value;
  named::VariableOp unread;
};

/// What the arena holds during a call of `function`.
std::vector<PlacedBuffer> placedBuffers(named::FunctionOp function);
/// Enough for every function.
int64_t arenaBytes(named::ProgramOp program);

}  // namespace meshc
