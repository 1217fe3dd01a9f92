#pragma once

#include "kernels/cpu/product.h"

namespace meshc::kernels::cpu {

void routed_product(BlockedProducts& products, const RoutedProduct& shape, const int32_t* ids,
                    const void* x, const void* table, void* y, int32_t* order, void* sorted_x,
                    void* sorted_y);

void routed_outer_product(BlockedProducts& products, const RoutedProduct& shape, const int32_t* ids,
                          const void* x, float* table, const void* y, int32_t* order,
                          void* sorted_x, void* sorted_y);

}  // namespace meshc::kernels::cpu
