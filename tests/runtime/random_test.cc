#include "runtime/base/tensors/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/random.h"
#include "runtime/data/shuffle/permutation.h"

namespace meshc::runtime {
namespace {

constexpr Initializer kStandardNormal{Initializer::Kind::normal, 0, 1};

TEST(Random, NormalsInvertTheDistributionFunction) {
  std::vector<float> values(1 << 20);
  draw({Initializer::Kind::normal, 3, 2}, 7, 0, std::ssize(values), values.data());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double uniform = kernels::random_uniform(7, i) + 0x1p-25;
    const double tail = std::erfc(std::abs(values[i] - 3.0) / 2 / std::numbers::sqrt2) / 2;
    ASSERT_NEAR(tail / (values[i] < 3 ? uniform : 1 - uniform), 1, 2e-5) << i;
  }
}

TEST(Random, BitsDoNotDependOnWhereADrawStarts) {
  constexpr int64_t kFirst = (int64_t{1} << 32) - 500;
  std::vector<float> together(1000);
  draw(kStandardNormal, 7, kFirst, 1000, together.data());
  for (int i = 0; i < 1000; ++i) {
    float alone = 0;
    draw(kStandardNormal, 7, kFirst + i, 1, &alone);
    ASSERT_EQ(alone, together[i]) << i;
  }
}

TEST(Random, UniformsFillTheirRange) {
  std::vector<float> values(10000);
  draw({Initializer::Kind::uniform, -1, 3}, 7, 0, std::ssize(values), values.data());
  std::ranges::sort(values);
  EXPECT_GE(values.front(), -1);
  EXPECT_LE(values.back(), 3);
  for (int i = 0; i < 10000; i += 999) EXPECT_NEAR(values[i], -1 + 4e-4 * i, 0.08);
}

TEST(Permutation, TakesEveryIndexOnce) {
  for (const int64_t size : {1, 2, 3, 255, 256, 257, 1024, 70001}) {
    std::vector<int> times(size);
    for (int64_t i = 0; i < size; ++i) ++times.at(permuted(i, size, 5));
    EXPECT_EQ(std::ranges::count(times, 1), size);
  }
}

TEST(Permutation, FavoursNoOrder) {
  std::vector<int> times(25);
  for (int key = 0; key < 20000; ++key) {
    const uint64_t stream = kernels::random_stream(0, key);
    ++times[permuted(0, 5, stream) * 5 + permuted(1, 5, stream)];
  }
  for (int pair = 0; pair < 25; ++pair) EXPECT_NEAR(times[pair], pair % 6 == 0 ? 0 : 1000, 130);
}

TEST(Permutation, ReachesPastThirtyTwoBits) {
  constexpr int64_t kSize = 1'000'000'000'000;
  double sum = 0;
  for (int i = 0; i < 1000; ++i) sum += static_cast<double>(permuted(i, kSize, 5));
  EXPECT_NEAR(sum / 1000 / kSize, 0.5, 0.04);
}

}  // namespace
}  // namespace meshc::runtime
