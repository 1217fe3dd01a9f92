#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/kernels/attention_reference.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::Buffer;
using ::testing::Each;
using ::testing::IsNan;

struct Results {
  std::vector<float> out, lse, d_q, d_k, d_v, d_bias;

  bool operator==(const Results&) const = default;
};

template <class T>
std::vector<T> value_at(const T* pointer) {
  return pointer == nullptr ? std::vector<T>{} : std::vector<T>{*pointer};
}

Buffer<float> unwritten(const std::vector<double>& like) {
  return Buffer(std::vector(like.size(), kUnwritten));
}

Results run_attention(const AttentionCase& problem, const AttentionResults& reference) {
  const AttentionInputs host = problem.inputs();
  const Buffer q(problem.q), k(problem.k), v(problem.v), bias(problem.bias), d_out(problem.d_out);
  const Buffer mask(problem.mask);
  const Buffer random_key(value_at(host.random_key)), random_rows(problem.random_rows);
  const Buffer query_start(value_at(host.query_start)), key_start(value_at(host.key_start));
  const Buffer delta(std::vector<float>(reference.delta.begin(), reference.delta.end()));
  const Buffer out = unwritten(reference.out), lse = unwritten(reference.lse),
               d_q = unwritten(reference.d_q), d_k = unwritten(reference.d_k),
               d_v = unwritten(reference.d_v), d_bias = unwritten(reference.d_bias);
  const AttentionInputs inputs{q.get(),           k.get(),           v.get(),
                               mask.get(),        bias.get(),        random_key.get(),
                               random_rows.get(), query_start.get(), key_start.get()};
  run_step({.attentions = {problem.shape}}, [&](Worker& device) {
    device.attention(0, inputs, out.get(), lse.get());
    device.attention_gradient(
        0, inputs,
        {lse.get(), delta.get(), d_out.get(), d_q.get(), d_k.get(), d_v.get(), d_bias.get()});
  });
  return {out.read(), lse.read(), d_q.read(), d_k.read(), d_v.read(), d_bias.read()};
}

void expect_reference_results(const AttentionCase& problem) {
  constexpr double kTolerance = 1e-4;
  const AttentionResults expected = reference_attention(problem);
  const Results actual = run_attention(problem, expected);
  EXPECT_LT(relative_error(actual.out, expected.out), kTolerance);
  EXPECT_LT(relative_error(actual.lse, expected.lse), kTolerance);
  EXPECT_LT(relative_error(actual.d_q, expected.d_q), kTolerance);
  EXPECT_LT(relative_error(actual.d_k, expected.d_k), kTolerance);
  EXPECT_LT(relative_error(actual.d_v, expected.d_v), kTolerance);
  EXPECT_LT(relative_error(actual.d_bias, expected.d_bias), kTolerance);
}

/// One head with dense operands, all 1.
AttentionCase plain_case(int64_t length, int64_t depth) {
  const AttentionStrides by_query{.query = depth}, by_key{.key = depth}, scalar{.query = 1};
  const std::vector ones(length * depth, 1.0F);
  return {.shape = {.queries = length,
                    .keys = length,
                    .depth = depth,
                    .value_depth = depth,
                    .scale = 1,
                    .q = by_query,
                    .k = by_key,
                    .v = by_key,
                    .out = by_query,
                    .lse = scalar,
                    .delta = scalar,
                    .d_q = by_query,
                    .d_k = by_key,
                    .d_v = by_key},
          .q = ones,
          .k = ones,
          .v = ones,
          .d_out = ones};
}

TEST(CudaAttention, MatchesTheReferenceWithinOneTile) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results(random_attention_case(seed, 12, 9));
  }
}

TEST(CudaAttention, MatchesTheReferenceOverSeveralTilesOfQueriesAndKeys) {
  for (uint64_t seed = 100; seed < 140; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results(random_attention_case(seed, 3 * cuda::kTile, 5));
  }
}

TEST(CudaAttention, MatchesTheReferenceOverSeveralTilesOfDepth) {
  for (uint64_t seed = 200; seed < 215; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results(random_attention_case(seed, 10, 3 * cuda::kTile));
  }
}

TEST(CudaAttention, RepeatsBitForBitInAnotherOrderOfThreads) {
  for (uint64_t seed = 300; seed < 304; ++seed) {
    const AttentionCase problem = random_attention_case(seed, 2 * cuda::kTile, 6);
    const AttentionResults reference = reference_attention(problem);
    EXPECT_EQ(run_attention(problem, reference), run_attention(problem, reference));
  }
}

TEST(CudaAttention, WritesLseOnceIfOnlyTheValuesHaveADimension) {
  AttentionCase problem = plain_case(3, 2);
  problem.shape.batch_rank = 1;
  problem.shape.batch[0] = 2;
  problem.shape.v.batch[0] = problem.shape.d_v.batch[0] = problem.shape.out.batch[0] = 6;
  problem.shape.delta.batch[0] = 3;
  problem.v = problem.d_out = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  expect_reference_results(problem);
}

TEST(CudaAttention, DoesNotReadTilesThatCausalityHides) {
  AttentionCase problem = plain_case(2 * cuda::kTile, 1);
  problem.shape.causal = true;
  problem.v.back() = NAN;
  std::vector<float> out = run_attention(problem, reference_attention(problem)).out;
  EXPECT_THAT(out.back(), IsNan());
  out.resize(cuda::kTile);
  EXPECT_THAT(out, Each(1.0F));
}

TEST(CudaAttention, PropagatesANanScore) {
  AttentionCase problem = plain_case(3, 2);
  const AttentionResults layout = reference_attention(problem);
  problem.k[2] = NAN;
  const Results results = run_attention(problem, layout);
  EXPECT_THAT(results.out, Each(IsNan()));
  EXPECT_THAT(results.d_q, Each(IsNan()));
}

}  // namespace
}  // namespace meshc::kernels::testing
