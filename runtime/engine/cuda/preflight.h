// Whether this machine can run a program, asked before anything is allocated.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/program.h"
#include "runtime/engine/cuda/placement.h"

namespace meshc::runtime::cuda {

/// Sets those of CUDA's and NCCL's environment variables that the user has not.
void set_default_variables(const Program& program);

/// Throws unless there is a driver, an NCCL that is new enough if any group uses it, and for each
/// device of this process a GPU that can run the program's kernels.
std::vector<Placement> preflight(const Program& program, World& world);

/// One line each, for --doctor.
std::string describe_gpu(int gpu);
std::string describe_versions(bool uses_nccl);

}  // namespace meshc::runtime::cuda
