#include "kernels/cpu/convolution.h"

#include <gtest/gtest.h>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/winograd.h"
#include "tests/kernels/convolution_case.h"
#include "tests/kernels/cpu/variants.h"

namespace meshc::kernels::cpu {
namespace {

using ConvolutionTest = VariantTest;
using testing::ConvolutionCase;

/// Exactly as large as it is said to be, with a guard behind it.
template <class Run>
void with_workspace(const Convolution& shape, Run run) {
  constexpr int64_t kGuard = 4096;
  std::vector<float> workspace(shape.workspace_floats + kGuard, NAN);
  run(workspace.data());
  EXPECT_TRUE(std::ranges::all_of(std::span(workspace).last(kGuard),
                                  [](float value) { return std::isnan(value); }));
}

void expect_exact_convolutions(Variant variant, ConvolutionCase::Kind kind, uint64_t seeds) {
  use_threads(2);
  BlockedProducts products(variant.instructions);
  const Precision precision = variant.precision;
  for (uint64_t seed = 0; seed < (kIsModelled ? 2 : seeds); ++seed) {
    SCOPED_TRACE(seed);
    const ConvolutionCase problem(seed, kind, precision);
    EXPECT_EQ(suits_winograd(problem.forward, forward_phase(problem.windows)),
              kind == ConvolutionCase::Kind::plain && precision == Precision::f32);
    Stored x(problem.x, precision), filter(problem.filter, precision), g(problem.g, precision);
    Stored transposed_filter(problem.transposed_filter, precision), y = g;
    std::vector<float> d_x = problem.x, d_filter = problem.filter;
    with_workspace(problem.forward, [&](float* workspace) {
      convolution(products, problem.forward, x.data(), filter.data(), y.data(), workspace);
    });
    with_workspace(problem.backward, [&](float* workspace) {
      convolution(products, problem.backward, g.data(), transposed_filter.data(), d_x.data(),
                  workspace);
    });
    with_workspace(problem.gradient, [&](float* workspace) {
      filter_gradient(products, problem.gradient, x.data(), g.data(), d_filter.data(), workspace);
    });
    EXPECT_EQ(y.read(), problem.y);
    EXPECT_EQ(d_x, problem.d_x);
    EXPECT_EQ(d_filter, problem.d_filter);
  }
}

TEST_P(ConvolutionTest, PatchesMatchPlainLoops) {
  expect_exact_convolutions(GetParam(), ConvolutionCase::Kind::any, 60);
}

TEST_P(ConvolutionTest, SingleChannelsMatchPlainLoops) {
  expect_exact_convolutions(GetParam(), ConvolutionCase::Kind::depthwise, 12);
}

TEST_P(ConvolutionTest, WinogradMatchesPlainLoops) {
  expect_exact_convolutions(GetParam(), ConvolutionCase::Kind::plain, 8);
}

TEST_P(ConvolutionTest, MaxPoolsMatchPlainLoops) {
  const WindowKernels kernels = window_kernels_for(GetParam().instructions);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    const testing::PoolCase problem(seed);
    std::vector<float> y = problem.g, d_x = problem.x;
    std::vector<int32_t> taps(y.size());
    kernels.max_pool(problem.shape, problem.x.data(), y.data(), taps.data());
    kernels.max_pool_gradient(problem.shape, problem.g.data(), taps.data(), d_x.data());
    EXPECT_EQ(std::memcmp(y.data(), problem.y.data(), y.size() * sizeof(float)), 0);
    EXPECT_EQ(taps, problem.chosen);
    EXPECT_EQ(d_x, problem.d_x);
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, ConvolutionTest, ::testing::ValuesIn(variants()));

}  // namespace
}  // namespace meshc::kernels::cpu
