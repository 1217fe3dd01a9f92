// Which ops can take a product's result a chunk at a time.
#pragma once

#include "ir/named/ops.h"
#include "llvm/ADT/SetVector.h"

namespace meshc {

/// A value is wide if it is about as large as the product's result, as logits and their gradient
/// are. No wide value leaves the loop.
struct ChunkPlan {
  bool isWide(mlir::Value value) const;

  named::EinsumOp product;
  int64_t chunks;
  /// The loop's ops in order, each with the dimension along which its operands are cut.
  llvm::SmallVector<std::pair<mlir::Operation*, mlir::StringAttr>> ops;
  /// The product and every op that depends on it, in order.
  llvm::SmallVector<mlir::Operation*> dependents;
};

/// Nothing if chunks would not pay, or if some op needs a wide value whole.
std::optional<ChunkPlan> planChunks(named::EinsumOp product);

/// Whether `op` can take its operands in that many chunks along `dim`.
bool worksOnChunks(mlir::Operation* op, mlir::StringAttr dim, int64_t chunks);
/// The dimension along which its result is then cut; null if it reduces the chunks.
mlir::StringAttr resultCut(mlir::Operation* op, mlir::StringAttr dim, int64_t chunks);

}  // namespace meshc
