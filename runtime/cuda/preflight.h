// Whether this machine can run a program, asked before anything is allocated.
#pragma once

#include "runtime/program.h"

namespace meshc::runtime::cuda {

/// Throws unless there is a driver, and for each device of the mesh a GPU that can run the
/// program's kernels. It also configures CUDA and NCCL, so it precedes every call to them.
void preflight(const Program& program);

}  // namespace meshc::runtime::cuda
