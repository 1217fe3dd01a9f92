#pragma once

#include "ir/loop/ops.h"
#include "passes/fuse/fusion_plan.h"

namespace meshc {

struct BuiltKernel {
  /// Not yet in any module. It writes the group's outputs, in their order.
  loop::KernelOp kernel;
  llvm::SmallVector<mlir::Value> inputs;
};

BuiltKernel buildKernel(const LoopGroup& group, const Anchors& anchors);

}  // namespace meshc
