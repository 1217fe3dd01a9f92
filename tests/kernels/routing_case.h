// Seeded routed products, and their results from plain loops. The numbers are small and whole, so
// every precision gives the exact sums.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::kernels::testing {

struct RoutingCase {
  /// The widths are multiples of `unit`. Some ids lie outside, and some experts get no row.
  RoutingCase(uint64_t seed, int64_t unit, Precision operands) {
    std::mt19937_64 random(seed);
    const auto between = [&](int64_t low, int64_t high) {
      return low + static_cast<int64_t>(random() % (high - low + 1));
    };
    const auto values = [&](int64_t count) {
      std::vector<float> all(count);
      for (float& value : all) value = between(-1, 1);
      return all;
    };
    const int64_t rows = between(1, 300), experts = between(1, 4);
    const int64_t inputs = unit * between(1, 160 / unit), outputs = unit * between(1, 160 / unit),
                  entries = inputs * outputs;
    outer = {rows, experts, inputs, outputs, {entries, outputs, 1, 256}, operands, Precision::f32};
    shape = outer;
    shape.result = operands;
    if (seed % 2 == 1) shape.table = {entries, 1, inputs, 256};
    x = values(rows * inputs), table = values(experts * entries), g = values(rows * outputs);
    y.resize(g.size()), d_table.resize(table.size());
    const int64_t last = between(0, experts);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t id = ids.emplace_back(between(-1, last));
      for (int64_t i = 0; i < inputs && id >= 0 && id < experts; ++i) {
        for (int64_t j = 0; j < outputs; ++j) {
          y[(row * outputs) + j] +=
              x[(row * inputs) + i] *
              table[(id * entries) + (i * shape.table.row) + (j * shape.table.column)];
          d_table[(id * entries) + (i * outputs) + j] +=
              x[(row * inputs) + i] * g[(row * outputs) + j];
        }
      }
    }
  }

  size_t order_size() const { return shape.rows + shape.experts + 1; }

  RoutedProduct shape, outer;
  std::vector<int32_t> ids;
  /// `d_table` is the outer product of `x` and `g`.
  std::vector<float> x, table, g, y, d_table;
};

}  // namespace meshc::kernels::testing
