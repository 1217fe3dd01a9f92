// A CPU's walk over the positions that a phase writes.
#pragma once

#include <utility>

#include "kernels/cpu/parallel.h"
#include "kernels/phases.h"

namespace meshc::kernels::cpu {

inline PhaseRow row_of(const Phase& phase, int64_t number) {
  const auto take = [&](const PhaseAxis& axis) {
    return std::exchange(number, number / axis.written.count) % axis.written.count;
  };
  const int64_t x = take(phase.width), y = take(phase.height), z = take(phase.depth);
  return {number, {z, y, x}};
}

inline void advance(const Phase& phase, PhaseRow& row) {
  if (++row.at.width < phase.width.written.count) return;
  row.at.width = 0;
  if (++row.at.height < phase.height.written.count) return;
  row.at.height = 0;
  if (++row.at.depth < phase.depth.written.count) return;
  row.at.depth = 0;
  ++row.image;
}

/// Calls `visit(i, row)` in parallel, for row `first + i` with i below `count`.
template <class Visit>
void for_each_row(const Phase& phase, int64_t first, int64_t count, int64_t row_elements,
                  Visit visit) {
  parallel_for(count, row_elements, [&](int64_t begin, int64_t end) {
    PhaseRow row = row_of(phase, first + begin);
    for (int64_t i = begin; i < end; ++i, advance(phase, row)) visit(i, row);
  });
}

}  // namespace meshc::kernels::cpu
