// MESHC_ATTENTION_CASES=100 runs that many random cases of each kind instead of the usual few.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>
#include <set>
#include <stdexcept>
#include <utility>

#include "runtime/engine/cuda/products.h"
#include "tests/kernels/cuda/run_attention.h"

namespace meshc::kernels::testing {
namespace {

using cuda::bf16;
using cuda::f16;
using emulator::sound_mma_count;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

constexpr AttentionKind kDecoder{.depth = 64, .value_depth = 64, .causal = true, .tiled = true};
constexpr AttentionKind kEncoder{
    .depth = 128, .value_depth = 128, .mask = true, .dropout = true, .tiled = true};
constexpr AttentionKind kWindowed{
    .depth = 64, .value_depth = 64, .causal = true, .window = true, .tiled = true};
constexpr AttentionKind kSegmented{
    .depth = 32, .value_depth = 32, .window = true, .dropout = true, .tiled = true};
constexpr AttentionKind kEverything{32, 32, true, true, true, true, true, true, true};
constexpr AttentionKind kDeepest{
    .depth = 256, .value_depth = 256, .causal = true, .dropout = true, .tiled = true};

constexpr AttentionKind decoder_of(int64_t depth) {
  return {.depth = depth, .value_depth = depth, .causal = true, .tiled = true};
}

int64_t count_mma(const auto& work) {
  const int64_t before = sound_mma_count;
  work();
  return before - sound_mma_count;
}

/// Spreads a case of depth 1 to rows of `depth` elements that lie `pitch` apart, with new values.
AttentionCase deepened(AttentionCase problem, int64_t depth, int64_t pitch) {
  Attention& shape = problem.shape;
  shape.depth = shape.value_depth = depth;
  shape.scale /= std::sqrt(static_cast<float>(depth));
  for (AttentionStrides* strides : {&shape.q, &shape.k, &shape.v, &shape.out, &shape.d_out,
                                    &shape.d_q, &shape.d_k, &shape.d_v}) {
    for (int64_t& stride : strides->batch) stride *= pitch;
    strides->query *= pitch;
    strides->key *= pitch;
  }
  std::mt19937 random(shape.queries);
  const auto values = [&](const AttentionStrides& strides) {
    std::vector<float> result(span_of(shape, strides, depth));
    for (float& value : result) value = std::uniform_real_distribution<float>(-1, 1)(random);
    return result;
  };
  problem.q = values(shape.q);
  problem.k = values(shape.k);
  problem.v = values(shape.v);
  problem.d_out = values(shape.d_out);
  return problem;
}

/// The next random case from `seed` on that has this kind's options and few heads.
AttentionCase next_case(AttentionKind kind, uint64_t& seed, int64_t max_length) {
  for (;;) {
    const AttentionCase problem = random_attention_case(seed++, max_length, 1);
    const Attention& shape = problem.shape;
    if (shape.causal == kind.causal && problem.mask.empty() != kind.mask &&
        problem.first_key.empty() != kind.window && problem.bias.empty() != kind.bias &&
        problem.random_rows.empty() != kind.dropout &&
        cuda::split_batch(shape, shape.out).owned <= 4) {
      return deepened(problem, kind.depth, kind.depth + (seed % 2 * 8));
    }
  }
}

template <class Float, AttentionKind kKind>
void expect_reference_results_at_random(int usual_count, int64_t max_length) {
  const char* wanted = std::getenv("MESHC_ATTENTION_CASES");
  const int count = wanted != nullptr ? std::stoi(wanted) : usual_count;
  uint64_t seed = 0;
  for (int i = 0; i < count; ++i) {
    const AttentionCase problem = next_case(kKind, seed, max_length);
    SCOPED_TRACE(seed - 1);
    expect_reference_results<Float, kKind>(problem);
  }
}

/// Two sequences of two heads, whose q, k and v are slices of one projection.
AttentionCase packed_case(int64_t length) {
  AttentionCase problem = plain_case(length, 1);
  Attention& shape = problem.shape;
  shape.causal = true;
  shape.scale = 4;
  shape.batch_rank = 2;
  shape.batch[0] = shape.batch[1] = 2;
  shape.q = shape.d_q = {.batch = {6 * length, 1}, .query = 6};
  shape.k = shape.v = shape.d_k = shape.d_v = {.batch = {6 * length, 1}, .key = 6};
  shape.out = shape.lse = shape.d_out = {.batch = {2 * length, 1}, .query = 2};
  return deepened(problem, kDecoder.depth, kDecoder.depth);
}

/// Two heads of keys, each shared by `group` heads of queries.
AttentionCase grouped_case(int64_t length, int64_t group, int64_t depth) {
  AttentionCase problem = plain_case(length, 1);
  Attention& shape = problem.shape;
  shape.causal = true;
  shape.scale = 4;
  shape.batch_rank = 2;
  shape.batch[0] = 2;
  shape.batch[1] = group;
  shape.q = shape.d_q = shape.out = shape.lse =
      shape.d_out = {.batch = {group, 1}, .query = 2 * group};
  shape.k = shape.v = shape.d_k = {.batch = {1, 0}, .key = 2};
  shape.d_v = {.batch = {length, 0}, .key = 1};
  return deepened(problem, depth, depth);
}

template <AttentionKind kKind>
cuda::KeyGradientPlan plan_key_gradients(const Attention& shape, int64_t workspace_bytes) {
  return cuda::plan_key_gradients<cuda::TensorKindOf<bf16, kKind>>(shape, workspace_bytes);
}

template <int kDepth>
void expect_rows_in_different_banks() {
  cuda::OperandTile<bf16, 32, kDepth> tile;
  for (int chunk = 0; chunk < kDepth / 8; ++chunk) {
    std::set<ptrdiff_t> banks;
    for (int row = 0; row < 8; ++row)
      banks.insert((&tile.at(8, row, chunk) - &tile.at(0, 0, 0)) % 8);
    EXPECT_EQ(banks.size(), 8) << "at depth " << kDepth;
  }
}

TEST(TensorAttention, MatchesTheReferenceWhenCausal) {
  expect_reference_results_at_random<bf16, kDecoder>(8, 280);
}

TEST(TensorAttention, MatchesTheReferenceWithMaskAndDropout) {
  expect_reference_results_at_random<f16, kEncoder>(8, 140);
}

TEST(TensorAttention, MatchesTheReferenceWithWindows) {
  expect_reference_results_at_random<bf16, kWindowed>(8, 280);
  expect_reference_results_at_random<f16, kSegmented>(8, 280);
}

TEST(TensorAttention, MatchesTheReferenceWithEveryOption) {
  expect_reference_results_at_random<f16, kEverything>(20, 200);
}

// Rows of 2, 6, 10 and 12 chunks each lie differently in shared memory.
TEST(TensorAttention, MatchesTheReferenceAtOtherMultiplesOf16) {
  const auto run = []<int64_t kDepth> {
    SCOPED_TRACE(kDepth);
    const AttentionCase problem = grouped_case(kDepth <= 64 ? 133 : 69, 1, kDepth);
    EXPECT_GT(count_mma([&] { expect_reference_results<bf16, decoder_of(kDepth)>(problem); }), 0);
  };
  run.operator()<16>();
  run.operator()<48>();
  run.operator()<80>();
  run.operator()<96>();
}

TEST(TensorAttention, MatchesTheReferenceAtTheGreatestDepth) {
  EXPECT_GT(count_mma([] { expect_reference_results_at_random<bf16, kDeepest>(4, 80); }), 0);
}

TEST(TensorAttention, HasNoBankConflictsAtAnyDepth) {
  []<int... kSteps>(std::integer_sequence<int, kSteps...>) {
    (expect_rows_in_different_banks<16 * (kSteps + 1)>(), ...);
  }(std::make_integer_sequence<int, 16>());
}

TEST(TensorAttention, SumsTheGradientsOfKeysThatHeadsShareWithinAnyWorkspace) {
  const AttentionCase problem = grouped_case(37, 3, kDecoder.depth);
  ASSERT_TRUE(cuda::gradients_suit_tensor_cores(problem.shape));
  const size_t part_bytes = sizeof(float) * (problem.k.size() + problem.v.size());
  for (const int parts : {1, 2, 3}) {
    SCOPED_TRACE(parts);
    EXPECT_EQ(plan_key_gradients<kDecoder>(problem.shape, parts * part_bytes).parts, parts);
    expect_reference_results<bf16, kDecoder>(problem, parts * part_bytes);
  }
}

TEST(TensorAttention, SumsOneGradientAtATimeInTheWorkspaceOfDeepHeads) {
  AttentionCase problem = grouped_case(19, 2, kDeepest.depth);
  problem.shape.dropout = 0.25;
  problem.shape.random_rows = problem.shape.lse;
  for (int64_t row = 0; row < 4 * 19; ++row) problem.random_rows.push_back(19 * row);
  const size_t bytes = 2 * sizeof(float) * problem.k.size();
  EXPECT_EQ(plan_key_gradients<kDeepest>(problem.shape, bytes).parts, 2);
  expect_reference_results<bf16, kDeepest>(problem, bytes);
}

TEST(TensorAttention, FillsALargeGpuWithOneHeadOfKeys) {
  const auto blocks = [](int64_t sequences, int64_t group) {
    const Attention shape{.batch_rank = 2,
                          .batch = {sequences, group},
                          .keys = 4096,
                          .d_k = {.batch = {4096 * 128, 0}, .key = 128}};
    return plan_key_gradients<decoder_of(128)>(shape, runtime::cuda::Products::kWorkspaceBytes)
        .blocks;
  };
  // Llama 3's 8B and 70B over eight devices. Many sequences need no parts.
  EXPECT_EQ(blocks(1, 4), 256);
  EXPECT_EQ(blocks(1, 8), 512);
  EXPECT_EQ(blocks(8, 8), 512);
}

TEST(TensorAttention, MatchesTheReferenceOnSlicesOfOneProjection) {
  expect_reference_results<bf16, kDecoder>(packed_case(70));
}

TEST(TensorAttention, ServesMoreHeadsThanStartTogether) {
  AttentionCase problem = plain_case(1, 1);
  Attention& shape = problem.shape;
  shape.causal = true;
  shape.queries = 129;
  shape.batch_rank = 1;
  shape.batch[0] = 66;
  shape.q.batch[0] = shape.d_q.batch[0] = shape.out.batch[0] = shape.lse.batch[0] =
      shape.d_out.batch[0] = 129;
  shape.k.batch[0] = shape.v.batch[0] = shape.d_k.batch[0] = shape.d_v.batch[0] = 1;
  problem.key_start = 127;
  expect_reference_results<bf16, kDecoder>(deepened(problem, 64, 64));
}

TEST(TensorAttention, RepeatsBitForBitInAnotherOrderOfThreads) {
  const AttentionCase problem = grouped_case(24, 3, kDecoder.depth);
  const AttentionResults reference = reference_attention(problem);
  EXPECT_EQ((run_attention<bf16, kDecoder>(problem, reference)),
            (run_attention<bf16, kDecoder>(problem, reference)));
}

TEST(TensorAttention, SkipsWhatCausalityHides) {
  constexpr int64_t kLength = 256;
  AttentionCase problem = deepened(plain_case(kLength, 1), 64, 64);
  problem.shape.causal = true;
  const auto run = [&] { expect_reference_results<bf16, kDecoder>(problem); };
  const int64_t triangle = count_mma(run);
  problem.query_start = kLength;
  const int64_t square = count_mma(run);
  // Two products forward and seven backward.
  EXPECT_EQ(square, 9 * kLength * kLength * 64 / (16 * 8 * 16));
  EXPECT_LT(triangle, 0.6 * square);
}

TEST(TensorAttention, SkipsWhatWindowsHide) {
  constexpr int kLength = 512;
  AttentionCase problem = deepened(plain_case(kLength, 1), 64, 64);
  problem.shape.causal = true;
  problem.shape.first_key.query = 1;
  problem.first_key.resize(kLength);
  const auto run = [&] { expect_reference_results<bf16, kWindowed>(problem); };
  const int64_t triangle = count_mma(run);
  for (int i = 0; i < kLength; ++i) problem.first_key[i] = i / 64 * 64;
  EXPECT_LT(count_mma(run), 0.2 * triangle);

  problem.shape.causal = false;
  problem.shape.last_key.query = 1;
  for (const int32_t first : problem.first_key) problem.last_key.push_back(first + 63);
  // In full, or GCC 12 would give its kernels the names of kWindowed's.
  constexpr AttentionKind kBothWays{64, 64, false, false, true, false, false, false, true};
  EXPECT_LT(count_mma([&] { expect_reference_results<bf16, kBothWays>(problem); }), 0.3 * triangle);
}

TEST(TensorAttention, PropagatesANanScore) {
  AttentionCase problem = plain_case(3, 64);
  problem.shape.causal = true;
  const AttentionResults layout = reference_attention(problem);
  problem.k[2] = NAN;
  const Results results = run_attention<bf16, kDecoder>(problem, layout);
  EXPECT_THAT(results.out, Each(IsNan()));
  EXPECT_THAT(results.d_q, Each(IsNan()));
}

TEST(TensorAttention, LeavesANegativeScaleToTheGeneralKernels) {
  AttentionCase problem = packed_case(5);
  problem.shape.scale = -1;
  EXPECT_EQ(count_mma([&] { expect_reference_results<bf16, kDecoder>(problem); }), 0);
}

class AttentionSelfCheck : public ::testing::Test {
 protected:
  ~AttentionSelfCheck() override {
    sound_mma_count = std::numeric_limits<int64_t>::max();
    emulator::destroy_stream(stream_);
  }

  cudaStream_t stream_ = emulator::create_stream();
};

TEST_F(AttentionSelfCheck, PassesAndFreesItsMemory) {
  const int64_t allocated = emulator::allocated_bytes(0);
  EXPECT_GT(count_mma([&] { cuda::check_attention<bf16, kDecoder>(stream_, nullptr); }), 0);
  EXPECT_GT(count_mma([&] { cuda::check_attention<f16, kEncoder>(stream_, nullptr); }), 0);
  EXPECT_GT(count_mma([&] { cuda::check_attention<bf16, kDeepest>(stream_, nullptr); }), 0);
  EXPECT_EQ(emulator::allocated_bytes(0), allocated);
}

TEST_F(AttentionSelfCheck, ReportsAGpuWithAnotherLayoutInEachKernel) {
  const auto check = [&] { cuda::check_attention<f16, kEverything>(stream_, nullptr); };
  const int64_t total = count_mma(check);
  // The four kernels make 2, 3, 4 and 2 products of about the same size.
  for (const auto& [sound, name] :
       {std::pair(0, "out["), {3, "d_q["}, {7, "d_k["}, {10, "d_bias["}}) {
    sound_mma_count = total * sound / 11;
    EXPECT_THAT(check, ThrowsMessage<std::runtime_error>(HasSubstr(name)));
  }
}

}  // namespace
}  // namespace meshc::kernels::testing
