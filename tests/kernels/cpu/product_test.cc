#include "kernels/cpu/product.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

int64_t at(const MatrixStrides& strides, int64_t entry, int64_t row, int64_t column) {
  return entry * strides.batch + row * strides.row + column * strides.column;
}

class ProductTest : public ::testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam() > widest_instruction_set()) GTEST_SKIP() << "this CPU lacks the instructions";
  }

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
    for (float& value : result) value = between(-1000, 1000) / 1000.0F;
    return result;
  }

  void check(int64_t batch, int64_t m, int64_t n, int64_t k) {
    const Product shape{.batch = batch,
                        .m = m,
                        .n = n,
                        .k = k,
                        .a = lay_out(batch, m, k, between(0, 1) == 1, true),
                        .b = lay_out(batch, k, n, between(0, 1) == 1, true),
                        .c = lay_out(batch, m, n, false, false),
                        .adds = between(0, 3) == 0};
    const std::vector<float> a = values(at(shape.a, batch - 1, m - 1, k - 1) + 1);
    const std::vector<float> b = values(at(shape.b, batch - 1, k - 1, n - 1) + 1);
    std::vector<float> c(at(shape.c, batch - 1, m - 1, n - 1) + 1, NAN);
    for (int64_t i = 0; shape.adds && i < batch * m * n; ++i)
      c[at(shape.c, i / (m * n), i / n % m, i % n)] = 0.5;
    std::vector<float> alone = c;
    BlockedProducts(GetParam()).multiply(shape, a.data(), b.data(), c.data());
    std::thread([&] {
      BlockedProducts(GetParam()).multiply(shape, a.data(), b.data(), alone.data());
    }).join();
    EXPECT_EQ(std::memcmp(c.data(), alone.data(), c.size() * sizeof(float)), 0);

    for (int64_t i = 0; i < batch * m * n; ++i) {
      const int64_t entry = i / (m * n), row = i / n % m, column = i % n;
      double sum = shape.adds ? 0.5 : 0;
      for (int64_t j = 0; j < k; ++j) {
        sum += double{a[at(shape.a, entry, row, j)]} * b[at(shape.b, entry, j, column)];
      }
      ASSERT_NEAR(c[at(shape.c, entry, row, column)], sum, 1e-6 * k);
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

INSTANTIATE_TEST_SUITE_P(InstructionSets, ProductTest,
                         ::testing::Values(InstructionSet::baseline, InstructionSet::avx2,
                                           InstructionSet::avx512));

}  // namespace
}  // namespace meshc::kernels::cpu
