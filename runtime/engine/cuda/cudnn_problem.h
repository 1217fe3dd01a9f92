// Our attention, over any batch dimensions, as cuDNN's over sequences and heads.
#pragma once

#include "kernels/shapes.h"
#include "runtime/engine/cuda/cudnn/cudnn.h"

namespace meshc::runtime::cuda {

/// `shape` is plain. Throws if its dimensions or strides have no such form.
CudnnProblem cudnn_problem(const kernels::Attention& shape, bool repeatable);

}  // namespace meshc::runtime::cuda
