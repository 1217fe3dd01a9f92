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
       {Scatter{1, 1, 1, 1}, Scatter{3, 50, 7, 5}, Scatter{2, 300, 11, 333}}) {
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

}  // namespace
}  // namespace meshc::kernels::cpu
