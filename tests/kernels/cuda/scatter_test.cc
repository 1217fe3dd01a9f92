#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <random>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::Buffer;

constexpr int64_t kGpuWorkspaceBytes = runtime::cuda::Products::kWorkspaceBytes;

struct ScatterCase {
  /// That share of the tokens has one id. The others have any, or one just out of range.
  ScatterCase(Scatter shape, double padding)
      : shape(shape),
        ids(shape.groups * shape.tokens),
        updates(ids.size() * shape.width),
        table(shape.groups * shape.rows * shape.width) {
    std::mt19937 random;
    std::normal_distribution<float> normal;
    std::bernoulli_distribution is_padding(padding);
    for (int32_t& id : ids) {
      id = static_cast<int32_t>(
          is_padding(random) ? shape.rows / 2
                             : std::uniform_int_distribution<int64_t>(-1, shape.rows)(random));
    }
    for (float& update : updates) update = normal(random);
    for (float& entry : table) entry = normal(random);
  }

  /// As a generated program does.
  std::vector<float> run() const {
    const Buffer on_ids(ids);
    const Buffer on_updates(updates), on_table(table);
    run_step({}, [&](Worker& device) {
      device.scatter(shape, on_ids.get(), on_updates.get(), on_table.get());
    });
    return on_table.read();
  }

  std::vector<float> run_within(size_t workspace_bytes) const {
    const Buffer on_ids(ids);
    const Buffer on_updates(updates), on_table(table);
    const Buffer<std::byte> workspace(workspace_bytes);
    cudaStream_t stream = emulator::create_stream();
    EXPECT_EQ(cuda::scatter(shape, on_ids.get(), on_updates.get(), on_table.get(),
                            {workspace.get(), workspace_bytes}, stream),
              cudaSuccess);
    emulator::finish_all_streams();
    emulator::destroy_stream(stream);
    return on_table.read();
  }

  /// An entry may be off by two roundings of the sum of its terms' magnitudes.
  void expect_sums(const std::vector<float>& actual) const {
    std::vector<double> sums(table.begin(), table.end()), magnitudes;
    magnitudes.reserve(table.size());
    for (const float entry : table) magnitudes.push_back(std::abs(entry));
    for (int64_t token = 0; token < std::ssize(ids); ++token) {
      if (ids[token] < 0 || ids[token] >= shape.rows) continue;
      const int64_t row = (token / shape.tokens * shape.rows) + ids[token];
      for (int64_t i = 0; i < shape.width; ++i) {
        sums[(row * shape.width) + i] += updates[(token * shape.width) + i];
        magnitudes[(row * shape.width) + i] += std::abs(updates[(token * shape.width) + i]);
      }
    }
    for (size_t i = 0; i < sums.size(); ++i) {
      ASSERT_NEAR(actual[i], sums[i], 0x2p-23 * magnitudes[i]) << "at " << i;
    }
  }

  Scatter shape;
  std::vector<int32_t> ids;
  std::vector<float> updates, table;
};

class CudaScatterOfShape : public ::testing::TestWithParam<Scatter> {};

TEST_P(CudaScatterOfShape, MatchesALoopInDoubles) {
  for (const double padding : {0.0, 0.5, 1.0}) {
    SCOPED_TRACE(padding);
    const ScatterCase problem(GetParam(), padding);
    problem.expect_sums(problem.run_within(1 << 20));
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, CudaScatterOfShape,
                         ::testing::Values(Scatter{1, 9, 1, 1}, Scatter{1, 16, 2, 5},
                                           Scatter{1, 17, 2, 5}, Scatter{1, 200, 3, 33},
                                           Scatter{3, 70, 500, 130}, Scatter{2, 64, 16, 256},
                                           Scatter{1, 4500, 32, 3}, Scatter{700, 3, 2, 2},
                                           Scatter{2, 0, 4, 4}, Scatter{2, 4, 4, 0}));

TEST(CudaScatter, RepeatsBitForBitInAnotherOrderOfThreads) {
  const ScatterCase problem({2, 600, 40, 7}, 0.5);
  const std::vector<float> first = problem.run();
  problem.expect_sums(first);
  EXPECT_EQ(problem.run(), first);
}

TEST(CudaScatter, StaysWithinAnyWorkspace) {
  const ScatterCase problem({3, 300, 5, 70}, 0.9);
  for (const size_t bytes : {256, 1040, 10400, 20000}) {
    SCOPED_TRACE(bytes);
    ASSERT_GT(cuda::plan_scatter(problem.shape, bytes).size(), 1);
    problem.expect_sums(problem.run_within(bytes));
  }
}

TEST(CudaScatter, IgnoresTheUpdatesOfIdsOutOfRange) {
  ScatterCase problem({2, 50, 4, 1}, 0);
  for (size_t token = 0; token < problem.ids.size(); token += 2) {
    using Limits = std::numeric_limits<int32_t>;
    problem.ids[token] = token % 4 == 0 ? Limits::min() : Limits::max();
    problem.updates[token] = NAN;
  }
  problem.expect_sums(problem.run());
}

TEST(CudaScatter, FillsALargeGpuInFewLaunches) {
  constexpr int64_t kMultiprocessors = 132;
  // T5's position bias, and BERT's token types and words.
  for (const Scatter shape :
       {Scatter{1, 262144, 32, 8}, Scatter{1, 16384, 2, 768}, Scatter{1, 16384, 50304, 768}}) {
    SCOPED_TRACE(shape.rows);
    const std::vector<cuda::ScatterPass> passes = cuda::plan_scatter(shape, kGpuWorkspaceBytes);
    ASSERT_EQ(passes.size(), 1);
    EXPECT_GE(passes[0].sort_blocks, kMultiprocessors);
    EXPECT_GE(passes[0].levels[0].blocks, 4 * kMultiprocessors);
    EXPECT_LE(passes[0].levels.size(), 5);
  }
}

}  // namespace
}  // namespace meshc::kernels::testing
