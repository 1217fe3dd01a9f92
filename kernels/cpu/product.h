#pragma once

#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Overwrites `c`, using the calling thread's share of threads.
void product(const Product& shape, const float* a, const float* b, float* c);

}  // namespace meshc::kernels::cpu
