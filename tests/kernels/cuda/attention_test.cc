#include <gmock/gmock.h>

#include <cmath>
#include <vector>

#include "tests/kernels/cuda/run_attention.h"

namespace meshc::kernels::testing {
namespace {

using ::testing::Each;
using ::testing::IsNan;

/// The general kernels read every other option at run time.
constexpr AttentionKind kGeneral{.d_bias = true};

TEST(CudaAttention, MatchesTheReferenceWithinOneTile) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results<float, kGeneral>(random_attention_case(seed, 12, 9));
  }
}

TEST(CudaAttention, MatchesTheReferenceOverSeveralTilesOfQueriesAndKeys) {
  for (uint64_t seed = 100; seed < 140; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results<float, kGeneral>(random_attention_case(seed, 3 * cuda::kTile, 5));
  }
}

TEST(CudaAttention, MatchesTheReferenceOverSeveralTilesOfDepth) {
  for (uint64_t seed = 200; seed < 215; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results<float, kGeneral>(random_attention_case(seed, 10, 3 * cuda::kTile));
  }
}

TEST(CudaAttention, MatchesTheReferenceIn16Bits) {
  for (uint64_t seed = 400; seed < 410; ++seed) {
    SCOPED_TRACE(seed);
    expect_reference_results<cuda::f16, kGeneral>(random_attention_case(seed, 12, 9));
  }
}

TEST(CudaAttention, RepeatsBitForBitInAnotherOrderOfThreads) {
  for (uint64_t seed = 300; seed < 304; ++seed) {
    const AttentionCase problem = random_attention_case(seed, 2 * cuda::kTile, 6);
    const AttentionResults reference = reference_attention(problem);
    EXPECT_EQ((run_attention<float, kGeneral>(problem, reference)),
              (run_attention<float, kGeneral>(problem, reference)));
  }
}

TEST(CudaAttention, WritesLseOnceIfOnlyTheValuesHaveADimension) {
  AttentionCase problem = plain_case(3, 2);
  problem.shape.batch_rank = 1;
  problem.shape.batch[0] = 2;
  problem.shape.v.batch[0] = problem.shape.d_v.batch[0] = problem.shape.out.batch[0] = 6;
  problem.shape.d_out = problem.shape.out;
  problem.v = problem.d_out = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  expect_reference_results<float, kGeneral>(problem);
}

TEST(CudaAttention, DoesNotReadTilesThatCausalityHides) {
  AttentionCase problem = plain_case(2 * cuda::kTile, 1);
  problem.shape.causal = true;
  problem.v.back() = NAN;
  std::vector<float> out =
      run_attention<float, kGeneral>(problem, reference_attention(problem)).out;
  EXPECT_THAT(out.back(), IsNan());
  out.resize(cuda::kTile);
  EXPECT_THAT(out, Each(1.0F));
}

TEST(CudaAttention, DoesNotReadTilesThatWindowsHide) {
  AttentionCase problem = plain_case(2 * cuda::kTile, 1);
  problem.shape.first_key.query = 1;
  problem.first_key.assign(2 * cuda::kTile, cuda::kTile);
  const AttentionResults layout = reference_attention(problem);
  problem.v[0] = problem.k[0] = NAN;
  const Results results = run_attention<float, kGeneral>(problem, layout);
  EXPECT_THAT(results.out, Each(1.0F));
  EXPECT_THAT(results.d_q, Each(0.0F));
}

TEST(CudaAttention, PropagatesANanScore) {
  AttentionCase problem = plain_case(3, 2);
  const AttentionResults layout = reference_attention(problem);
  problem.k[2] = NAN;
  const Results results = run_attention<float, kGeneral>(problem, layout);
  EXPECT_THAT(results.out, Each(IsNan()));
  EXPECT_THAT(results.d_q, Each(IsNan()));
}

}  // namespace
}  // namespace meshc::kernels::testing
