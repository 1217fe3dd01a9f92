// What `plan-arena` leaves in the program.
#pragma once

#include "ir/named/ops.h"

namespace meshc {

/// Of every buffer. The runtime's scalars take the first such block.
inline constexpr int64_t kArenaAlignment = 256;

/// A byte offset into the arena, then the bytes that a step of each `spmd::Index` adds. Missing
/// strides are zero.
using Place = llvm::SmallVector<int64_t, 3>;
Place placeOf(mlir::Value value);
/// The largest power of two, up to the arena's, that divides the value's address in every layer.
int64_t alignmentOf(mlir::Value value);

/// `Staging` holds parameters or gradients only on their way into or out of a collective.
enum class BufferKind : uint8_t { Parameters, Gradients, Optimizer, Activations, Staging };

struct PlacedBuffer {
  BufferKind kind;
  int64_t bytes;
  /// Steps of the schedule, counting each loop's body once.
  int64_t first, last;
  /// The first value that it holds.
  mlir::Value value;
};

/// Makes `plan-arena` put the variables of `guest` where the scheduled `owner` has them, and all
/// its other buffers over the owner's temporaries.
void shareArena(named::ProgramOp owner, named::ProgramOp guest);

/// The offset and size of each variable that `shareArena` gave `guest`, whether it reads it or not.
llvm::SmallVector<std::pair<int64_t, int64_t>> sharedVariables(named::ProgramOp guest);

int64_t plannedBytes(named::ProgramOp program);
/// Enough for every program of its module.
int64_t arenaBytes(named::ProgramOp program);
std::vector<PlacedBuffer> placedBuffers(named::ProgramOp program);

}  // namespace meshc
