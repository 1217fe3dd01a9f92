#include "kernels/cpu/scatter.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

TEST(Scatter, AddsInTokenOrderAndSkipsIdsOutOfRange) {
  use_threads(2);
  std::mt19937 random(1);
  for (const Scatter shape :
       {Scatter{1, 1, 1, 1}, Scatter{3, 50, 70, 5}, Scatter{2, 900, 600, 333}}) {
    std::vector<int32_t> ids(shape.groups * shape.tokens);
    for (int32_t& id : ids) id = static_cast<int32_t>(random() % (shape.rows + 2)) - 1;
    std::vector<float> updates(ids.size() * shape.width);
    for (float& update : updates) update = std::sin(random());
    std::vector<float> table(shape.groups * shape.rows * shape.width, 0.5F);

    std::vector<float> expected = table;
    for (size_t i = 0; i < updates.size(); ++i) {
      const int64_t token = i / shape.width, group = token / shape.tokens;
      if (ids[token] < 0 || ids[token] >= shape.rows) continue;
      expected[(group * shape.rows + ids[token]) * shape.width + i % shape.width] += updates[i];
    }
    scatter(shape, ids.data(), updates.data(), table.data());
    EXPECT_EQ(table, expected);
  }
}

TEST(Scatter, RoundsTheLongSumsOfASmallTableOnce) {
  use_threads(2);
  const Scatter shape{2, 30'000, 100, 90};
  std::vector<int32_t> ids(shape.groups * shape.tokens);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int32_t>(i % 3 * 99) - 99;
  const std::vector<float> updates(ids.size() * shape.width, 0.1F);
  std::vector<float> table(shape.groups * shape.rows * shape.width, 0.5F);
  scatter(shape, ids.data(), updates.data(), table.data());
  for (size_t i = 0; i < table.size(); ++i) {
    const bool is_hit = i / shape.width % shape.rows % 99 == 0;
    ASSERT_EQ(table[i], static_cast<float>(0.5 + (is_hit ? 10'000 * double{0.1F} : 0))) << i;
  }
}

}  // namespace
}  // namespace meshc::kernels::cpu
