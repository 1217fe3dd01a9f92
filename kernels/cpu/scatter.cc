#include "kernels/cpu/scatter.h"

#include <algorithm>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

// Tasks own columns rather than tokens, so repeated ids add up in order and without locks.
constexpr int64_t kTaskColumns = 128;

}  // namespace

void scatter(const Scatter& shape, const int32_t* ids, const float* updates, float* table) {
  const int64_t group_tasks = (shape.width + kTaskColumns - 1) / kTaskColumns;
  const int64_t task_elements = shape.tokens * std::min(shape.width, kTaskColumns);
  parallel_for(shape.groups * group_tasks, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t group = task / group_tasks, first = task % group_tasks * kTaskColumns;
      const int64_t columns = std::min(kTaskColumns, shape.width - first);
      for (int64_t token = group * shape.tokens; token < (group + 1) * shape.tokens; ++token) {
        const int64_t id = ids[token];
        if (id < 0 || id >= shape.rows) continue;
        const float* update = updates + token * shape.width + first;
        float* row = table + (group * shape.rows + id) * shape.width + first;
        for (int64_t column = 0; column < columns; ++column) row[column] += update[column];
      }
    }
  });
}

}  // namespace meshc::kernels::cpu
