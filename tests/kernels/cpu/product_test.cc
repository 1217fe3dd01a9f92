#include "kernels/cpu/product.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "kernels/cpu/parallel.h"
#include "tests/kernels/cpu/variants.h"

namespace meshc::kernels::cpu {
namespace {

int64_t at(const MatrixStrides& strides, int64_t entry, int64_t row, int64_t column) {
  return entry * strides.batch + row * strides.row + column * strides.column;
}

class ProductTest : public VariantTest {
 protected:
  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  int64_t extent(int64_t largest) { return between(0, 4) == 0 ? 1 : between(1, largest); }

  /// The batch lies outside the matrices, between their lines, or, if `may_repeat`, nowhere.
  MatrixStrides lay_out(int64_t batch, int64_t rows, int64_t columns, bool transposed,
                        bool may_repeat) {
    const int64_t lines = transposed ? columns : rows;
    const int64_t length = (transposed ? rows : columns) + between(0, 1) * between(1, 5);
    const int64_t kind = between(0, may_repeat ? 2 : 1);
    const int64_t line_stride = kind == 1 ? batch * length : length;
    const int64_t batch_strides[] = {lines * length, length, 0};
    return {.batch = batch_strides[kind],
            .row = transposed ? 1 : line_stride,
            .column = transposed ? line_stride : 1,
            .alignment = 4};
  }

  std::vector<float> values(int64_t count) {
    std::vector<float> result(count);
    for (float& value : result)
      value = rounded(between(-1000, 1000) / 1000.0F, GetParam().precision);
    return result;
  }

  void check(int64_t batch, int64_t m, int64_t n, int64_t k, bool may_stay_wide = true) {
    const auto [instructions, operands] = GetParam();
    const int64_t addend = between(0, 3);
    const Product shape{.batch = batch,
                        .m = m,
                        .n = n,
                        .k = k,
                        .a = lay_out(batch, m, k, between(0, 1) == 1, true),
                        .b = lay_out(batch, k, n, between(0, 1) == 1, true),
                        .c = lay_out(batch, m, n, false, false),
                        .operands = operands,
                        .result = may_stay_wide && between(0, 2) == 0 ? Precision::f32 : operands,
                        .has_bias = addend == 0,
                        .adds = addend == 1};
    const std::vector<float> a = values(at(shape.a, batch - 1, m - 1, k - 1) + 1);
    const std::vector<float> b = values(at(shape.b, batch - 1, k - 1, n - 1) + 1), bias = values(n);
    std::vector<float> before(at(shape.c, batch - 1, m - 1, n - 1) + 1, NAN);
    for (int64_t i = 0; shape.adds && i < batch * m * n; ++i)
      before[at(shape.c, i / (m * n), i / n % m, i % n)] = 0.5;
    const auto multiply = [&] {
      Stored result(before, shape.result);
      BlockedProducts(instructions)
          .multiply(shape, Stored(a, operands).data(), Stored(b, operands).data(), result.data(),
                    shape.has_bias ? Stored(bias, shape.result).data() : nullptr);
      return result.read();
    };
    const std::vector<float> c = multiply();
    std::thread([&] {
      EXPECT_EQ(std::memcmp(c.data(), multiply().data(), c.size() * sizeof(float)), 0);
    }).join();

    // Of a large product, a sample that meets every block.
    const int64_t skip = batch * m * n * k > 100'000'000 ? 101 : 1;
    for (int64_t i = 0; i < batch * m * n; i += skip) {
      const int64_t entry = i / (m * n), row = i / n % m, column = i % n;
      double sum = shape.adds ? 0.5 : shape.has_bias ? bias[column] : 0;
      for (int64_t j = 0; j < k; ++j) {
        sum += double{a[at(shape.a, entry, row, j)]} * b[at(shape.b, entry, j, column)];
      }
      ASSERT_NEAR(c[at(shape.c, entry, row, column)], sum,
                  1e-6 * k + std::abs(sum) * rounding_error(shape.result));
    }
    const auto written = std::ranges::count_if(c, [](float value) { return !std::isnan(value); });
    EXPECT_EQ(written, batch * m * n);
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_P(ProductTest, MatchesAPlainLoopInEveryLayout) {
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    use_threads(between(1, 2));
    const int64_t batch = extent(9), m = extent(40), n = extent(40), k = extent(70);
    check(batch, m, n, k);
  }
}

TEST_P(ProductTest, SharesLargeProductsAmongThreads) {
  use_threads(2);
  check(1, 300, 310, 130);
  check(2, 150, 140, 130);
  check(3, 150, 140, 130);
  check(1, 3, 5, 20000);
  use_threads(6);
  check(1, 150, 140, 130);
  check(4, 130, 190, 90);
  check(1, 20, 3, 40000);
}

TEST_P(ProductTest, CutsEverySideIntoBlocks) {
  use_threads(2);
  for (int layout = 0; layout < 6; ++layout) {
    check(1, 3001, 5, 770);
    check(2, 13, 301, 770);
    check(701, 7, 3, 380);
  }
}

TEST_P(ProductTest, StreamsLargeMatricesPastFewRows) {
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    use_threads(between(2, 3));
    const int64_t rows = round % 2 == 0 ? between(1, 4) : between(5, 32);
    const int64_t columns = round % 6 == 0 ? between(4100, 4200) : between(200, 400);
    check(between(1, 2), rows, columns, round % 6 == 0 ? between(32, 70) : between(330, 400));
  }
}

TEST_P(ProductTest, PutsAFewDozenRowsAlongTheLanes) {
  use_threads(2);
  for (int layout = 0; layout < 4; ++layout) {
    for (const int64_t rows : {16, 29, 48, 90})
      check(1, rows, between(256, 300), between(128, 600));
  }
}

TEST_P(ProductTest, RoundsOnceHoweverDeep) {
  use_threads(2);
  for (int layout = 0; layout < 4; ++layout) check(3, 37, 70, 2101, /*may_stay_wide=*/false);
}

TEST_P(ProductTest, CutsSumsThatOutgrowTheirScratchMemory) {
  // The sets share this code, and the others would take long.
  if (GetParam().instructions != InstructionSet::avx2) GTEST_SKIP();
  use_threads(2);
  check(1, 2100, 1100, 520, /*may_stay_wide=*/false);
}

INSTANTIATE_TEST_SUITE_P(Variants, ProductTest, ::testing::ValuesIn(variants()));

}  // namespace
}  // namespace meshc::kernels::cpu
