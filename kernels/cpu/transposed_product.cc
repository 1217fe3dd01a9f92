#include "kernels/cpu/transposed_product.h"

#include <algorithm>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

constexpr int64_t kFewestLaneRows = 16, kMostLaneRows = 96;
/// Of b, in a task. They make whole strips under every instruction set.
constexpr int64_t kTaskLines = 24;
constexpr int64_t kPassDepth = 512, kFewestLines = 256;

/// a's rows lie along the lanes, so they must nearly fill whole vectors.
bool is_transposable(const Product& shape) {
  return shape.operands == Precision::f32 && shape.batch == 1 && shape.b.row == 1 &&
         shape.m >= kFewestLaneRows && shape.m <= kMostLaneRows &&
         4 * round_up(shape.m, kLineFloats) <= 5 * shape.m && shape.n >= kFewestLines &&
         shape.k >= kFewestLines / 2;
}

/// `sums` has a row for each of c's first `columns`.
void write_transposed(const float* sums, int64_t rows, int64_t columns, const Destination& c) {
  for (int64_t i = 0; i < rows; ++i) {
    auto* to = c.to.from(i).data.as<float>();
    const auto* addend = c.addend.from(i).data.as<float>();
    for (int64_t j = 0; j < columns; ++j) {
      const float sum = sums[j * kMostLaneRows + i];
      to[j] = addend == nullptr ? sum : sum + addend[j];
    }
  }
}

}  // namespace

bool multiply_if_transposable(const ProductKernels& kernels, const Product& shape, const void* a,
                              const void* b, const Destination& c, std::span<float> scratch) {
  const int64_t lanes = round_up(shape.m, kernels.panel_columns);
  if (!is_transposable(shape) || lanes * kernels.words_of(shape.k) > std::ssize(scratch))
    return false;
  const auto depth_from = [&](int64_t k) { return std::min(kPassDepth, shape.k - k); };
  for (int64_t k = 0; k < shape.k; k += kPassDepth) {
    kernels.pack_columns({ConstElements{a} + k * shape.a.column, shape.m, depth_from(k),
                          shape.a.row, shape.a.column},
                         scratch.data() + k * lanes);
  }
  const auto lines_at = [&](int64_t column, int64_t k) {
    return Factor{ConstElements{b} + (column * shape.b.column + k),
                  std::min(kTaskLines, shape.n - column), depth_from(k), shape.b.column, 1};
  };
  const auto run = [&](int64_t column) {
    alignas(kLineBytes) float sums[kTaskLines * kMostLaneRows];
    const MatricesOf<void> tile{{sums}, kMostLaneRows};
    for (int64_t k = 0; k < shape.k; k += kPassDepth) {
      const Factor next =
          k + kPassDepth < shape.k
              ? lines_at(column, k + kPassDepth)
              : lines_at(column + kTaskLines < shape.n ? column + kTaskLines : 0, 0);
      kernels.multiply(
          {.a = lines_at(column, k),
           .packed_a = nullptr,
           .b = scratch.data() + k * lanes,
           .columns = shape.m,
           .c = {tile, k == 0 ? MatricesOf<const void>{} : tile.read_only()},
           .ahead = Stretches::of(next.data, next.lines, next.depth, next.line_stride)});
    }
    write_transposed(sums, shape.m, lines_at(column, 0).lines, c.from(0, column));
  };
  parallel_for(parts_of(shape.n, kTaskLines),
               kTaskLines * shape.m * shape.k / kMultiplyAddsPerElement,
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task) run(task * kTaskLines);
               });
  return true;
}

}  // namespace meshc::kernels::cpu
