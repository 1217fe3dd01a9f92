#include "kernels/cpu/scatter.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

// Tasks own columns rather than tokens, so repeated ids add up in order and without locks.
constexpr int64_t kTaskColumns = 128;

// Each row of a small table takes a long sum, so a task keeps its columns of that in doubles.
constexpr int64_t kMostWideRows = 512, kWideEntries = 16 * kMostWideRows;

template <class Sum>
void add_updates(const Scatter& shape, const int32_t* ids, const float* updates, int64_t columns,
                 Sum* sums, int64_t pitch) {
  for (int64_t token = 0; token < shape.tokens; ++token, updates += shape.width) {
    if (ids[token] < 0 || ids[token] >= shape.rows) continue;
    Sum* row = sums + ids[token] * pitch;
    for (int64_t column = 0; column < columns; ++column) row[column] += updates[column];
  }
}

void add_in_doubles(const Scatter& shape, const int32_t* ids, const float* updates, int64_t columns,
                    float* table) {
  std::array<double, kWideEntries> sums;
  for (int64_t row = 0; row < shape.rows; ++row)
    std::copy_n(table + row * shape.width, columns, &sums[row * columns]);
  add_updates(shape, ids, updates, columns, sums.data(), columns);
  for (int64_t row = 0; row < shape.rows; ++row)
    std::copy_n(&sums[row * columns], columns, table + row * shape.width);
}

}  // namespace

void scatter(const Scatter& shape, const int32_t* ids, const float* updates, float* table) {
  const bool is_wide = shape.rows <= kMostWideRows && shape.tokens > shape.rows;
  const int64_t most = is_wide ? std::min(kTaskColumns, kWideEntries / shape.rows) : kTaskColumns;
  const int64_t group_tasks = (shape.width + most - 1) / most;
  const int64_t task_elements = shape.tokens * std::min(shape.width, most);
  parallel_for(shape.groups * group_tasks, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t group = task / group_tasks, first = task % group_tasks * most;
      const int64_t columns = std::min(most, shape.width - first);
      const int32_t* own_ids = ids + group * shape.tokens;
      const float* own_updates = updates + group * shape.tokens * shape.width + first;
      float* rows = table + group * shape.rows * shape.width + first;
      if (is_wide) {
        add_in_doubles(shape, own_ids, own_updates, columns, rows);
      } else {
        add_updates(shape, own_ids, own_updates, columns, rows, shape.width);
      }
    }
  });
}

}  // namespace meshc::kernels::cpu
