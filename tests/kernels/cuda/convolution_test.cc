#include "kernels/cuda/convolution.cuh"

#include <cstring>

#include "kernels/cuda/pooling.cuh"
#include "tests/kernels/convolution_case.h"
#include "tests/kernels/cuda/run_attention.h"

namespace meshc::kernels::testing {
namespace {

/// With room for `parts` filters. Gives the number of tensor-core instructions.
template <class Float>
int64_t expect_exact_convolutions(const ConvolutionCase& problem, size_t parts = 3) {
  const int64_t before = emulator::sound_mma_count;
  const Buffer x = stored<Float>(problem.x), filter = stored<Float>(problem.filter),
               transposed_filter = stored<Float>(problem.transposed_filter),
               g = stored<Float>(problem.g);
  const Buffer<Float> y(problem.y.size());
  const Buffer<float> d_x(problem.x.size()), d_filter(problem.filter.size()),
      workspace((parts * problem.filter.size()) + 1);
  cudaStream_t stream = emulator::create_stream();
  EXPECT_EQ(cuda::convolution(problem.forward, x.get(), filter.get(), y.get(), stream),
            cudaSuccess);
  EXPECT_EQ(
      cuda::convolution(problem.backward, g.get(), transposed_filter.get(), d_x.get(), stream),
      cudaSuccess);
  const std::span room(workspace.get(), parts * problem.filter.size());
  EXPECT_EQ(cuda::filter_gradient(problem.gradient, x.get(), g.get(), d_filter.get(),
                                  std::as_writable_bytes(room), stream),
            cudaSuccess);
  emulator::finish_all_streams();
  emulator::destroy_stream(stream);
  EXPECT_EQ(read_widened(y), problem.y);
  EXPECT_EQ(d_x.read(), problem.d_x);
  EXPECT_EQ(d_filter.read(), problem.d_filter);
  return before - emulator::sound_mma_count;
}

TEST(CudaConvolution, MatchesPlainLoopsAtAnyWidth) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    expect_exact_convolutions<float>({seed, ConvolutionCase::Kind::any, Precision::f32});
  }
  expect_exact_convolutions<cuda::f16>({8, ConvolutionCase::Kind::any, Precision::f16});
}

TEST(CudaConvolution, SumsAFilterInPartsOrWithoutRoomForThem) {
  uint64_t seed = 0;
  while (WindowCase(seed, /*is_plain=*/true).outputs <= 256) ++seed;
  const ConvolutionCase problem(seed, ConvolutionCase::Kind::plain, Precision::f32);
  for (const size_t parts : {0, 3}) expect_exact_convolutions<float>(problem, parts);
}

TEST(CudaConvolution, MatchesPlainLoopsOnTensorCores) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_GT(expect_exact_convolutions<cuda::bf16>(
                  {seed, ConvolutionCase::Kind::aligned, Precision::bf16}),
              0);
  }
}

TEST(CudaConvolution, MatchesPlainLoopsOnSingleChannels) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    expect_exact_convolutions<cuda::bf16>(
        {seed, ConvolutionCase::Kind::depthwise, Precision::bf16});
  }
}

TEST(CudaConvolution, DividesAsIntegersDo) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  for (const int64_t value : std::vector<int64_t>{1, 2, 3, 7, 112, 65537, kLargest, kLargest + 2}) {
    const cuda::Divisor divisor(value);
    const int64_t multiple = kLargest / value * value;
    for (const int64_t number : {value - 1, value, std::max<int64_t>(multiple - 1, 0), multiple,
                                 kLargest, kLargest + 1, kLargest * 1000}) {
      int64_t quotient = number;
      EXPECT_EQ(divisor.take(quotient), number % value);
      EXPECT_EQ(quotient, number / value);
    }
  }
}

TEST(CudaPooling, MatchesPlainLoops) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    const PoolCase problem(seed);
    const Buffer x(problem.x), g(problem.g);
    const Buffer<float> y(problem.y.size()), d_x(problem.x.size());
    const Buffer<int32_t> taps(problem.y.size());
    cudaStream_t stream = emulator::create_stream();
    EXPECT_EQ(cuda::max_pool(problem.shape, x.get(), y.get(), taps.get(), stream), cudaSuccess);
    EXPECT_EQ(cuda::max_pool_gradient(problem.shape, g.get(), taps.get(), d_x.get(), stream),
              cudaSuccess);
    emulator::finish_all_streams();
    emulator::destroy_stream(stream);
    EXPECT_EQ(std::memcmp(y.read().data(), problem.y.data(), problem.y.size() * sizeof(float)), 0);
    EXPECT_EQ(taps.read(), problem.chosen);
    EXPECT_EQ(d_x.read(), problem.d_x);
  }
}

}  // namespace
}  // namespace meshc::kernels::testing
