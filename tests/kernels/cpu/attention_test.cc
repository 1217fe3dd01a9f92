#include "kernels/cpu/attention.h"

#include <gtest/gtest.h>

#include "kernels/cpu/parallel.h"
#include "tests/kernels/cpu/variants.h"

namespace meshc::kernels::cpu {
namespace {

using testing::AttentionCase;
using testing::AttentionResults;
using testing::random_attention_case;
using testing::reference_attention;
using testing::relative_error;

constexpr double kTolerance = 1e-5;

struct Results {
  std::vector<float> out, lse, d_q, d_k, d_v, d_bias;

  bool operator==(const Results&) const = default;
};

std::vector<float> unwritten(const std::vector<double>& like) {
  return std::vector<float>(like.size(), testing::kUnwritten);
}

/// Without `d_bias` in `expected`, that gradient is not asked for.
Results run(TiledAttention& attention, const AttentionCase& problem,
            const AttentionResults& expected) {
  const Precision precision = problem.shape.precision;
  Stored q(problem.q, precision), k(problem.k, precision), v(problem.v, precision);
  AttentionInputs inputs = problem.inputs();
  inputs.q = q.data(), inputs.k = k.data(), inputs.v = v.data();
  Stored out(unwritten(expected.out), precision), d_q(unwritten(expected.d_q), precision),
      d_k(unwritten(expected.d_k), precision), d_v(unwritten(expected.d_v), precision);
  std::vector<float> lse = unwritten(expected.lse), d_bias = unwritten(expected.d_bias);
  attention.forward(problem.shape, inputs, out.data(), lse.data());
  attention.backward(problem.shape, inputs,
                     {.lse = std::vector<float>(expected.lse.begin(), expected.lse.end()).data(),
                      .out = Stored(expected.out, precision).data(),
                      .d_out = Stored(problem.d_out, precision).data(),
                      .d_q = d_q.data(),
                      .d_k = d_k.data(),
                      .d_v = d_v.data(),
                      .d_bias = d_bias.empty() ? nullptr : d_bias.data()});
  return {out.read(), lse, d_q.read(), d_k.read(), d_v.read(), d_bias};
}

/// One batch entry of dense tensors, with a bias of zeros and no other option.
AttentionCase plain_case(int64_t queries, int64_t keys, int64_t depth) {
  const AttentionStrides by_query{.query = depth}, by_key{.key = depth};
  const AttentionStrides scalars{.query = 1}, matrix{.query = keys, .key = 1};
  AttentionCase problem{.shape = {.queries = queries,
                                  .keys = keys,
                                  .depth = depth,
                                  .value_depth = depth,
                                  .scale = 0.5,
                                  .q = by_query,
                                  .k = by_key,
                                  .v = by_key,
                                  .bias = matrix,
                                  .out = by_query,
                                  .lse = scalars,
                                  .d_out = by_query,
                                  .d_q = by_query,
                                  .d_k = by_key,
                                  .d_v = by_key,
                                  .d_bias = matrix}};
  for (int64_t i = 0; i < queries * depth; ++i) {
    problem.q.push_back(std::sin(3.0 * i));
    problem.d_out.push_back(std::sin(5.0 * i));
  }
  for (int64_t i = 0; i < keys * depth; ++i) {
    problem.k.push_back(std::sin(7.0 * i));
    problem.v.push_back(std::sin(13.0 * i));
  }
  problem.bias.resize(queries * keys);
  return problem;
}

class TiledAttentionTest : public VariantTest {
 protected:
  TiledAttentionTest() { use_threads(2); }

  /// Rounds the case to the test's precision, and gives its exact results.
  static AttentionResults solve(AttentionCase& problem) {
    problem.shape.precision = GetParam().precision;
    for (std::vector<float>* operand : {&problem.q, &problem.k, &problem.v, &problem.d_out}) {
      for (float& value : *operand) value = rounded(value, GetParam().precision);
    }
    return reference_attention(problem,
                               [](float out) { return rounded(out, GetParam().precision); });
  }

  /// A result in 16 bits is rounded once. Products in bf16 round the probabilities too, and get the
  /// four roundings that a GPU's do.
  static double rounding() {
    const bool in_bf16 = GetParam().instructions >= InstructionSet::avx512_bf16;
    return (in_bf16 ? 4 : 1) * rounding_error(GetParam().precision);
  }

  static void expect_close(const Results& results, const AttentionResults& expected,
                           double tolerance) {
    EXPECT_LT(relative_error(results.out, expected.out), tolerance + rounding());
    EXPECT_LT(relative_error(results.lse, expected.lse), tolerance);
    // A sum over all keys of d_s cancels to 0, but keeps the rounding error of its terms.
    EXPECT_LT(relative_error(results.d_q, expected.d_q), 20 * tolerance + rounding());
    EXPECT_LT(relative_error(results.d_k, expected.d_k), 20 * tolerance + rounding());
    EXPECT_LT(relative_error(results.d_v, expected.d_v), tolerance + rounding());
    EXPECT_LT(relative_error(results.d_bias, expected.d_bias), 20 * tolerance);
  }

  static Results run_alone(const AttentionCase& problem, const AttentionResults& expected) {
    TiledAttention attention({&problem.shape, 1}, GetParam().instructions);
    return run(attention, problem, expected);
  }

  static void check(AttentionCase problem, double tolerance = kTolerance) {
    const AttentionResults expected = solve(problem);
    expect_close(run_alone(problem, expected), expected, tolerance);
  }

  static void check_random_cases(int count, int64_t max_length, int64_t max_depth) {
    for (int seed = 0; seed < count; ++seed) {
      SCOPED_TRACE(seed);
      check(random_attention_case(seed, max_length, max_depth));
    }
  }
};

TEST_P(TiledAttentionTest, MatchesTheReferenceWithinATile) { check_random_cases(400, 20, 20); }

TEST_P(TiledAttentionTest, MatchesTheReferenceAcrossTiles) { check_random_cases(60, 200, 80); }

TEST_P(TiledAttentionTest, MatchesTheReferenceOnLongSequences) { check_random_cases(12, 900, 5); }

TEST_P(TiledAttentionTest, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (int seed = 100; seed < 120; ++seed) {
    AttentionCase problem = random_attention_case(seed, 150, 16);
    const AttentionResults expected = solve(problem);
    use_threads(1);
    const Results on_one = run_alone(problem, expected);
    use_threads(3);
    EXPECT_TRUE(run_alone(problem, expected) == on_one) << "seed " << seed;
  }
}

// Each entry is large enough for a thread of its own.
TEST_P(TiledAttentionTest, WritesLseOnceIfOnlyTheValuesHaveADimension) {
  constexpr int64_t kLength = 128, kDepth = 4, kEntries = 4;
  AttentionCase problem = plain_case(kLength, kLength, kDepth);
  Attention& shape = problem.shape;
  shape.batch_rank = 1;
  shape.batch[0] = kEntries;
  shape.v.batch[0] = shape.d_v.batch[0] = shape.out.batch[0] = kLength * kDepth;
  shape.d_out = shape.out;
  problem.v.resize(kEntries * kLength * kDepth, 0.5F);
  problem.d_out.resize(problem.v.size(), 0.25F);
  check(problem);
}

TEST_P(TiledAttentionTest, NeedNotComputeTheBiasGradient) {
  AttentionCase problem = plain_case(9, 70, 4);
  AttentionResults expected = solve(problem);
  expected.d_bias.clear();
  expect_close(run_alone(problem, expected), expected, kTolerance);
}

TEST_P(TiledAttentionTest, SurvivesScoresFarApart) {
  AttentionCase problem = plain_case(4, 150, 8);
  for (int key = 0; key < 150; ++key) {
    problem.bias[key] = 2.0F * key;
    problem.bias[150 + key] = -2.0F * key;
    problem.bias[300 + key] = key < 100 ? -INFINITY : -200;
    problem.bias[450 + key] = key < 100 ? std::numeric_limits<float>::lowest() : 0;
  }
  check(problem, 10 * kTolerance);
}

TEST_P(TiledAttentionTest, IgnoresAQueryThatSeesNoKey) {
  AttentionCase problem = plain_case(3, 70, 4);
  std::fill_n(problem.bias.begin(), 70, -INFINITY);
  AttentionResults expected = solve(problem);
  problem.d_out[0] = NAN;
  expect_close(run_alone(problem, expected), expected, kTolerance);
}

TEST_P(TiledAttentionTest, DoesNotReadTilesThatWindowsHide) {
  AttentionCase problem = plain_case(5, 2 * kKeyTile, 4);
  problem.first_key = {kKeyTile};
  const AttentionResults expected = solve(problem);
  problem.k[0] = problem.v[0] = NAN;
  expect_close(run_alone(problem, expected), expected, kTolerance);
}

TEST_P(TiledAttentionTest, PassesNanOnButNotToTheNextCall) {
  AttentionCase poisoned = plain_case(40, 100, 24);
  AttentionCase clean = plain_case(7, 9, 3);
  const AttentionResults unpoisoned = solve(poisoned), expected = solve(clean);
  const Attention shapes[] = {clean.shape, poisoned.shape};
  TiledAttention attention(shapes, GetParam().instructions);
  std::ranges::fill(poisoned.k, NAN);
  const Results results = run(attention, poisoned, unpoisoned);
  EXPECT_TRUE(std::isnan(results.out[0]) && std::isnan(results.lse[0]));
  EXPECT_TRUE(std::isnan(results.d_q[0]) && std::isnan(results.d_v[0]));

  expect_close(run(attention, clean, expected), expected, kTolerance);
}

TEST_P(TiledAttentionTest, DifferentiatesAShareOfTheKeys) {
  AttentionCase problem = plain_case(90, 90, 8);
  problem.shape.causal = true;
  AttentionResults expected = solve(problem);
  expected.d_bias.clear();

  problem.key_start = 50;
  problem.shape.keys = 40;
  const auto drop_first_keys = [](auto& rows) { rows.erase(rows.begin(), rows.begin() + 50 * 8); };
  drop_first_keys(problem.k);
  drop_first_keys(problem.v);
  drop_first_keys(expected.d_k);
  drop_first_keys(expected.d_v);
  const Results results = run_alone(problem, expected);
  EXPECT_LT(relative_error(results.d_k, expected.d_k), kTolerance + rounding());
  EXPECT_LT(relative_error(results.d_v, expected.d_v), kTolerance + rounding());
}

INSTANTIATE_TEST_SUITE_P(Variants, TiledAttentionTest, ::testing::ValuesIn(variants()));

}  // namespace
}  // namespace meshc::kernels::cpu
