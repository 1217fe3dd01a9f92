#include "kernels/cuda/routing.cuh"

#include "tests/kernels/cuda/run_attention.h"
#include "tests/kernels/routing_case.h"

namespace meshc::kernels::testing {
namespace {

/// Gives the number of tensor-core instructions.
template <class Float>
int64_t expect_exact_routing(const RoutingCase& problem) {
  const int64_t before = emulator::sound_mma_count;
  const Buffer ids(problem.ids);
  const Buffer<int32_t> order(problem.order_size());
  const Buffer x = stored<Float>(problem.x), table = stored<Float>(problem.table),
               g = stored<Float>(problem.g);
  const Buffer<Float> y(problem.y.size()), sorted_x(problem.x.size()), sorted_g(problem.g.size());
  const Buffer<float> d_table(problem.table.size());
  cudaStream_t stream = emulator::create_stream();
  EXPECT_EQ(cuda::routed_product(problem.shape, ids.get(), x.get(), table.get(), y.get(),
                                 order.get(), sorted_x.get(), stream),
            cudaSuccess);
  EXPECT_EQ(cuda::routed_outer_product(problem.outer, ids.get(), x.get(), d_table.get(), g.get(),
                                       order.get(), sorted_x.get(), sorted_g.get(), stream),
            cudaSuccess);
  emulator::finish_all_streams();
  emulator::destroy_stream(stream);
  EXPECT_EQ(read_widened(y), problem.y);
  EXPECT_EQ(d_table.read(), problem.d_table);
  return before - emulator::sound_mma_count;
}

TEST(CudaRouting, MatchesPlainLoopsAtAnyWidth) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    expect_exact_routing<float>({seed, 1, Precision::f32});
  }
  expect_exact_routing<cuda::f16>({4, 7, Precision::f16});
}

TEST(CudaRouting, MatchesPlainLoopsOnTensorCores) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_GT(expect_exact_routing<cuda::bf16>({seed, 8, Precision::bf16}), 0);
  }
}

TEST(CudaRouting, MultipliesNothingForRowsOfOtherDevices) {
  RoutingCase problem(0, 8, Precision::f16);
  std::ranges::fill(problem.ids, -1);
  std::ranges::fill(problem.y, 0);
  std::ranges::fill(problem.d_table, 0);
  EXPECT_EQ(expect_exact_routing<cuda::f16>(problem), 0);
}

}  // namespace
}  // namespace meshc::kernels::testing
