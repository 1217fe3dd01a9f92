#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::Buffer;

class CudaScatter : public ::testing::TestWithParam<Scatter> {};

TEST_P(CudaScatter, HasTheBitsOfASequentialLoop) {
  const auto [groups, tokens, rows, width] = GetParam();
  std::mt19937 random;
  std::normal_distribution<float> normal;
  std::vector<int32_t> ids(groups * tokens);
  std::vector<float> updates(groups * tokens * width), table(groups * rows * width);
  for (int32_t& id : ids) id = static_cast<int32_t>(random() % (rows + 2)) - 1;
  for (float& update : updates) update = normal(random);
  for (float& entry : table) entry = normal(random);

  const Buffer on_ids(ids);
  const Buffer on_updates(updates), on_table(table);
  run_step({}, [&](Worker& device) {
    device.scatter(GetParam(), on_ids.get(), on_updates.get(), on_table.get());
  });

  for (int64_t token = 0; token < groups * tokens; ++token) {
    if (ids[token] < 0 || ids[token] >= rows) continue;
    const int64_t row = (token / tokens * rows) + ids[token];
    for (int64_t i = 0; i < width; ++i) table[(row * width) + i] += updates[(token * width) + i];
  }
  EXPECT_EQ(on_table.read(), table);
}

INSTANTIATE_TEST_SUITE_P(Shapes, CudaScatter,
                         ::testing::Values(Scatter{1, 9, 1, 1}, Scatter{1, 200, 3, 33},
                                           Scatter{3, 70, 500, 130}, Scatter{2, 64, 16, 256},
                                           Scatter{4200, 3, 2, 2}, Scatter{2, 0, 4, 4}));

}  // namespace
}  // namespace meshc::kernels::testing
