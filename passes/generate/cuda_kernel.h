#pragma once

#include "passes/generate/target.h"

namespace meshc {

/// Prints `kernel` as a `__global__` function that suits all of its `launches`.
void printCudaKernel(loop::KernelOp kernel, llvm::ArrayRef<loop::LaunchOp> launches,
                     CodeWriter& out);

}  // namespace meshc
