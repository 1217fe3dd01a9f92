#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::Buffer;
using emulator::Heuristic;

/// Small integers, so that every order of summation gives the same bits.
struct Matrices {
  Matrices(MatrixStrides strides, int64_t batch, int64_t rows, int64_t columns,
           std::mt19937& random)
      : strides(strides),
        start(strides.alignment / sizeof(float)),
        values(index(batch - 1, std::max<int64_t>(rows - 1, 0), std::max<int64_t>(columns - 1, 0)) +
               1) {
    for (float& value : values) value = static_cast<float>(random() % 17) - 8;
  }

  int64_t index(int64_t member, int64_t row, int64_t column) const {
    return start + (member * strides.batch) + (row * strides.row) + (column * strides.column);
  }

  MatrixStrides strides;
  /// Leaves the first element no more aligned than declared.
  int64_t start;
  std::vector<float> values;
};

void expect_exact_product(const Product& shape, std::mt19937& random) {
  const Matrices a(shape.a, shape.batch, shape.m, shape.k, random);
  const Matrices b(shape.b, shape.batch, shape.k, shape.n, random);
  Matrices c(shape.c, shape.batch, shape.m, shape.n, random);
  const Buffer on_a(a.values), on_b(b.values), on_c(c.values);
  run_step({.products = {shape}}, [&](Worker& device) {
    device.product(0, on_a.get() + a.start, on_b.get() + b.start, on_c.get() + c.start);
  });
  for (int64_t member = 0; member < shape.batch; ++member) {
    for (int64_t i = 0; i < shape.m; ++i) {
      for (int64_t j = 0; j < shape.n; ++j) {
        float& sum = c.values[c.index(member, i, j)] = 0;
        for (int64_t k = 0; k < shape.k; ++k) {
          sum += a.values[a.index(member, i, k)] * b.values[b.index(member, k, j)];
        }
      }
    }
  }
  EXPECT_EQ(on_c.read(), c.values);
}

MatrixStrides random_strides(int64_t rows, int64_t columns, bool is_result, std::mt19937& random) {
  const int64_t gap = random() % 3;
  const int64_t alignment = int64_t{4} << (random() % 7);
  const bool repeated = !is_result && random() % 4 == 0;
  const int64_t batch = repeated ? 0 : ((rows + gap) * (columns + gap)) + (random() % 2);
  if (is_result || random() % 2 == 0) return {batch, columns + gap, 1, alignment};
  return {batch, 1, rows + gap, alignment};
}

void expect_exact_random_products(int count) {
  std::mt19937 random(count);
  const auto size = [&]() -> int64_t {
    constexpr int64_t kSizes[] = {1, 1, 3, 8, 16, 64, 70};
    return kSizes[random() % std::size(kSizes)];
  };
  for (int i = 0; i < count; ++i) {
    SCOPED_TRACE(i);
    Product shape{.batch = 1 + (i % 3), .m = size(), .n = size(), .k = size()};
    shape.a = random_strides(shape.m, shape.k, false, random);
    shape.b = random_strides(shape.k, shape.n, false, random);
    shape.c = random_strides(shape.m, shape.n, true, random);
    expect_exact_product(shape, random);
  }
}

class CudaProduct : public ::testing::Test {
 protected:
  void TearDown() override { emulator::settings() = {}; }

  std::mt19937 random_;
};

TEST_F(CudaProduct, MatchesPlainLoopsForAnyStridesAndAlignment) {
  expect_exact_random_products(60);
}

TEST_F(CudaProduct, FallsBackHoweverTheHeuristicFindsNothing) {
  int count = 15;
  for (const Heuristic answer :
       {Heuristic::empty, Heuristic::not_supported, Heuristic::failed_result}) {
    emulator::settings().heuristic = answer;
    expect_exact_random_products(count++);
  }
}

TEST_F(CudaProduct, SplitsALongBatch) {
  expect_exact_product({(2 * 65535) + 1, 1, 2, 3, {3, 3, 1, 256}, {0, 1, 3, 256}, {2, 2, 1, 256}},
                       random_);
}

TEST_F(CudaProduct, AnEmptyContractionGivesZero) {
  expect_exact_product({2, 3, 4, 0, {0, 1, 1, 4}, {0, 4, 1, 4}, {12, 4, 1, 4}}, random_);
}

}  // namespace
}  // namespace meshc::kernels::testing
