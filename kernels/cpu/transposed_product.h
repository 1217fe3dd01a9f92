// Products with a few dozen rows, such as one turn of a recurrence, which do not repay packing b.
// They are computed as their transposes, so that a is packed instead, and b is read where it lies.
// Their results do not depend on the number of threads.
#pragma once

#include <span>

#include "kernels/cpu/product_block.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Does nothing unless the product is in f32, has such rows, and b's columns are contiguous.
bool multiply_if_transposable(const ProductKernels& kernels, const Product& shape, const void* a,
                              const void* b, const Destination& c, std::span<float> scratch);

}  // namespace meshc::kernels::cpu
