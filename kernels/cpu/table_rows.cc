#include "kernels/cpu/table_rows.h"

#include <algorithm>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {

void sort(const Sort& shape, const int32_t* ids, int32_t* sorted, int64_t* scratch) {
  std::sort(scratch, std::copy_n(ids, shape.count, scratch));
  std::copy_n(scratch, shape.kept, sorted);
}

void write_rows(const RowWrite& shape, const int32_t* ids, const float* values, float* table) {
  parallel_for(shape.count, shape.width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (ids[i] < 0 || ids[i] >= shape.rows) continue;
      std::copy_n(values + i * shape.width, shape.width, table + ids[i] * shape.width);
    }
  });
}

}  // namespace meshc::kernels::cpu
