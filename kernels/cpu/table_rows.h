#pragma once

#include <cstdint>

#include "kernels/table_rows.h"

namespace meshc::kernels::cpu {

void sort(const Sort& shape, const int32_t* ids, int32_t* sorted, int64_t* scratch);
void write_rows(const RowWrite& shape, const int32_t* ids, const float* values, float* table);

}  // namespace meshc::kernels::cpu
