#include "tests/kernels/attention_reference.h"

#include <gtest/gtest.h>

namespace meshc::kernels::testing {
namespace {

/// The function of which `d_out` is the gradient with respect to `out`.
double loss(const AttentionCase& problem) {
  const std::vector<double> out = reference_attention(problem).out;
  double sum = 0;
  for (size_t i = 0; i < out.size(); ++i) {
    if (out[i] != kUnwritten) sum += out[i] * problem.d_out[i];
  }
  return sum;
}

void expect_finite_differences(AttentionCase& problem, std::vector<float>& operand,
                               const std::vector<double>& gradient) {
  constexpr float kStep = 0x1p-14F;  // The generator's values plus or minus this are exact.
  ASSERT_EQ(operand.size(), gradient.size());
  for (size_t i = 0; i < operand.size(); ++i) {
    operand[i] += kStep;
    const double above = loss(problem);
    operand[i] -= 2 * kStep;
    const double below = loss(problem);
    operand[i] += kStep;
    EXPECT_NEAR((above - below) / (2 * kStep), gradient[i] == kUnwritten ? 0 : gradient[i], 1e-5);
  }
}

TEST(AttentionReference, GradientsMatchFiniteDifferences) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    AttentionCase problem = random_attention_case(seed, 5, 3);
    Attention& shape = problem.shape;
    shape.out = shape.d_out;
    shape.d_q = shape.q;
    shape.d_k = shape.k;
    shape.d_v = shape.v;
    shape.d_bias = shape.bias;
    const AttentionResults results = reference_attention(problem);
    expect_finite_differences(problem, problem.q, results.d_q);
    expect_finite_differences(problem, problem.k, results.d_k);
    expect_finite_differences(problem, problem.v, results.d_v);
    expect_finite_differences(problem, problem.bias, results.d_bias);
  }
}

TEST(AttentionReference, AveragesTheVisibleValuesOfEqualScores) {
  const AttentionCase problem{.shape = {.queries = 3,
                                        .keys = 2,
                                        .depth = 1,
                                        .value_depth = 1,
                                        .scale = 0.5,
                                        .causal = true,
                                        .v = {.key = 1},
                                        .out = {.query = 1},
                                        .lse = {.query = 1},
                                        .d_out = {.query = 1}},
                              .q = {2},
                              .k = {3},
                              .v = {10, 20},
                              .d_out = {0, 0, 0},
                              .key_start = 1};
  const AttentionResults results = reference_attention(problem);
  EXPECT_LT(relative_error({0, 10, 15}, results.out), 1e-6);
  EXPECT_LT(relative_error({-INFINITY, 3, 3 + std::log(2.0F)}, results.lse), 1e-6);
}

}  // namespace
}  // namespace meshc::kernels::testing
