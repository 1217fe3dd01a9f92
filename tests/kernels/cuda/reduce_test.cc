#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::Buffer;
using ::testing::Each;
using ::testing::IsNan;

/// Reduces twice, as generated kernels do, and keeps the second result.
template <int Threads, class T, class Combine>
__global__ void reduce_kernel(const T* values, T* results) {
  cuda::block_reduce<Threads>(T{1}, Combine{});
  results[threadIdx.x] = cuda::block_reduce<Threads>(values[threadIdx.x], Combine{});
}

template <int Threads, class Combine, class T>
std::vector<T> reduce(const std::vector<T>& values) {
  const Buffer<T> in(values), out(Threads);
  run_step({}, [&](Worker& device) {
    device.launch(reduce_kernel<Threads, T, Combine>, {1, Threads}, in.get(), out.get());
  });
  return out.read();
}

template <int Threads, class T>
void expect_sum_max_and_min() {
  std::vector<T> values(Threads);
  std::iota(values.begin(), values.end(), -7);
  std::ranges::rotate(values, values.begin() + 19);
  EXPECT_THAT((reduce<Threads, cuda::Sum>(values)), Each(Threads * (Threads - 15) / 2));
  EXPECT_THAT((reduce<Threads, cuda::Max>(values)), Each(Threads - 8));
  EXPECT_THAT((reduce<Threads, cuda::Min>(values)), Each(-7));
}

TEST(BlockReduce, GivesEveryThreadTheResult) {
  expect_sum_max_and_min<32, float>();
  expect_sum_max_and_min<96, int32_t>();
  expect_sum_max_and_min<1024, float>();
}

TEST(BlockReduce, MaxAndMinPropagateNan) {
  for (const int position : {0, 37, 63}) {
    std::vector values(64, 1.0F);
    values[position] = NAN;
    EXPECT_THAT((reduce<64, cuda::Max>(values)), Each(IsNan()));
    EXPECT_THAT((reduce<64, cuda::Min>(values)), Each(IsNan()));
  }
}

TEST(BlockReduce, ThreadsAgreeOnTheSignOfZero) {
  std::vector values(32, 0.0F);
  values[5] = -0.0F;
  const std::vector<float> results = reduce<32, cuda::Max>(values);
  for (const float result : results) EXPECT_EQ(std::signbit(result), std::signbit(results[0]));
}

}  // namespace
}  // namespace meshc::kernels::testing
