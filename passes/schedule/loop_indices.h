// An address in the arena is an affine function of the indices of the loops around its value. These
// are numbered from the outside in: a task has one for each field of its turn, and a scan has one.
#pragma once

#include "ir/named/ops.h"
#include "ir/spmd/pipeline.h"
#include "mlir/IR/AffineExpr.h"

namespace meshc {

mlir::AffineExpr indexOf(named::ScanOp scan);
/// Null for `none`.
mlir::AffineExpr indexOf(spmd::TaskOp task, spmd::Index field);

/// What the generated program calls each of the indices that the ops of `block` see.
llvm::SmallVector<std::string> indexNames(mlir::Block* block);

}  // namespace meshc
