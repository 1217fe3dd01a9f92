// Convolutions as products. Their results do not depend on the number of threads.
#pragma once

#include "kernels/cpu/product.h"
#include "kernels/windows.h"

namespace meshc::kernels::cpu {

void convolution(BlockedProducts& products, const Convolution& shape, const void* from,
                 const void* filter, void* to, float* workspace);
void filter_gradient(BlockedProducts& products, const Convolution& shape, const void* input,
                     const void* output, float* filter, float* workspace);

}  // namespace meshc::kernels::cpu
