// Rows are sorted by id, so that each expert's are one matrix.

#include "kernels/cpu/routing.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

/// Each expert's rows in their order, and then those of no expert.
class SortedRows {
 public:
  SortedRows(const RoutedProduct& shape, const int32_t* ids, int32_t* order)
      : rows_(order, shape.rows), starts_(order + shape.rows, shape.experts + 1) {
    const auto group_of = [&](int64_t row) {
      return ids[row] >= 0 && ids[row] < shape.experts ? ids[row] : shape.experts;
    };
    std::ranges::fill(starts_, 0);
    for (int64_t row = 0; row < shape.rows; ++row) ++starts_[group_of(row)];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (auto row = static_cast<int32_t>(shape.rows); row-- > 0;)
      rows_[--starts_[group_of(row)]] = row;
  }

  int64_t start(int64_t expert) const { return starts_[expert]; }
  int64_t count(int64_t expert) const { return starts_[expert + 1] - starts_[expert]; }

  void gather(ConstElements from, Elements to, int64_t width) const {
    parallel_for(starts_.back(), width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        std::memcpy((to + (i * width)).data, (from + (rows_[i] * width)).data,
                    width * bytes_of(to.precision));
    });
  }

  void scatter(ConstElements from, Elements to, int64_t width) const {
    const int64_t bytes = width * bytes_of(to.precision);
    parallel_for(std::ssize(rows_), width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        void* row = (to + (rows_[i] * width)).data;
        if (i < starts_.back()) {
          std::memcpy(row, (from + (i * width)).data, bytes);
        } else {
          std::memset(row, 0, bytes);
        }
      }
    });
  }

 private:
  std::span<int32_t> rows_, starts_;
};

}  // namespace

void routed_product(BlockedProducts& products, const RoutedProduct& shape, const int32_t* ids,
                    const void* x, const void* table, void* y, int32_t* order, void* sorted_x,
                    void* sorted_y) {
  const SortedRows rows(shape, ids, order);
  const Elements left{sorted_x, shape.operands}, result{sorted_y, shape.result};
  rows.gather({x, shape.operands}, left, shape.inputs);
  for (int64_t expert = 0; expert < shape.experts; ++expert) {
    if (rows.count(expert) == 0) continue;
    products.multiply({.batch = 1,
                       .m = rows.count(expert),
                       .n = shape.outputs,
                       .k = shape.inputs,
                       .a = {0, shape.inputs, 1},
                       .b = shape.table,
                       .c = {0, shape.outputs, 1},
                       .operands = shape.operands,
                       .result = shape.result},
                      (left + (rows.start(expert) * shape.inputs)).data,
                      (ConstElements{table, shape.operands} + (expert * shape.table.batch)).data,
                      (result + (rows.start(expert) * shape.outputs)).data, nullptr);
  }
  rows.scatter({sorted_y, shape.result}, {y, shape.result}, shape.outputs);
}

void routed_outer_product(BlockedProducts& products, const RoutedProduct& shape, const int32_t* ids,
                          const void* x, float* table, const void* y, int32_t* order,
                          void* sorted_x, void* sorted_y) {
  const SortedRows rows(shape, ids, order);
  const Elements left{sorted_x, shape.operands}, right{sorted_y, shape.operands};
  rows.gather({x, shape.operands}, left, shape.inputs);
  rows.gather({y, shape.operands}, right, shape.outputs);
  const int64_t entries = shape.inputs * shape.outputs;
  for (int64_t expert = 0; expert < shape.experts; ++expert) {
    float* matrix = table + (expert * entries);
    if (rows.count(expert) == 0) {
      std::fill_n(matrix, entries, 0.0F);
      continue;
    }
    products.multiply({.batch = 1,
                       .m = shape.inputs,
                       .n = shape.outputs,
                       .k = rows.count(expert),
                       .a = {0, 1, shape.inputs},
                       .b = {0, shape.outputs, 1},
                       .c = {0, shape.outputs, 1},
                       .operands = shape.operands,
                       .result = Precision::f32},
                      (left + (rows.start(expert) * shape.inputs)).data,
                      (right + (rows.start(expert) * shape.outputs)).data, matrix, nullptr);
  }
}

}  // namespace meshc::kernels::cpu
