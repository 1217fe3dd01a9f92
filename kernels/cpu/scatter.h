#pragma once

#include <cstdint>

#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

void scatter(const Scatter& shape, const int32_t* ids, const float* updates, float* table);

}  // namespace meshc::kernels::cpu
