// How our shapes reach cuDNN, which the emulator stands in for, and when they do not.
#include <gmock/gmock.h>

#include "tests/kernels/cuda/run_attention.h"
#include "tests/kernels/cuda/run_step.h"

namespace meshc::kernels::testing {
namespace {

using emulator::CudnnState;
using runtime::AttentionKernels;
using runtime::cuda::CudnnAttention;
using runtime::cuda::SelfCheck;
using ::testing::HasSubstr;

constexpr AttentionKind kPlainKind{.depth = 16, .value_depth = 16, .causal = true, .tiled = true};
constexpr SelfCheck kPlainCheck = cuda::check_attention<cuda::bf16, kPlainKind>;

/// Tensors of [sequence, position, head, group, depth], as a model's projections leave them. The
/// second shape goes backward.
std::array<Attention, 2> layer_shapes(int64_t sequences, int64_t heads, int64_t group,
                                      int64_t length, int64_t workspace_bytes) {
  constexpr int64_t kDepth = kPlainKind.depth;
  const int64_t row = heads * kDepth;
  const AttentionStrides by_query{{length * row * group, group * kDepth, kDepth}, row * group};
  const AttentionStrides by_key{.batch = {length * row, kDepth}, .key = row};
  const Attention forward{.precision = Precision::bf16,
                          .batch_rank = 3,
                          .batch = {sequences, heads, group},
                          .queries = length,
                          .keys = length,
                          .depth = kDepth,
                          .value_depth = kDepth,
                          .scale = 0.5,
                          .causal = true,
                          .q = by_query,
                          .k = by_key,
                          .v = by_key,
                          .out = by_query,
                          .lse = {{heads * group * length, group * length, length}, 1},
                          .is_plain = true};
  Attention backward = forward;
  backward.d_out = backward.d_q = by_query;
  backward.d_k = backward.d_v = by_key;
  backward.workspace_bytes = workspace_bytes;
  return {forward, backward};
}

class CudnnAttentionTest : public ::testing::Test {
 protected:
  void TearDown() override { emulator::settings() = {}; }

  static CudnnAttention planned(const std::array<Attention, 2>& shapes,
                                AttentionKernels wanted = AttentionKernels::repeatable) {
    return {shapes, wanted, {&kPlainCheck, 1}, 0};
  }
};

TEST_F(CudnnAttentionTest, MatchesTheReferenceInAsManyPiecesAsItsWorkspaceNeeds) {
  using cuda::bf16;
  // Of one head of keys with its two of queries.
  constexpr int64_t kHeadBytes = 70'000;
  for (const int64_t heads_at_once : {1, 2, 4, 12}) {
    SCOPED_TRACE(heads_at_once);
    const auto shapes = layer_shapes(3, 4, 2, 10, heads_at_once * kHeadBytes);
    AttentionCase problem{.shape = shapes[1]};
    int count = 0;
    for (auto [values, size] :
         {std::pair(&problem.q, 2), {&problem.k, 1}, {&problem.v, 1}, {&problem.d_out, 2}}) {
      values->resize(3 * 4 * 10 * size * kPlainKind.depth);
      for (float& x : *values) x = cuda::widen(cuda::narrow<bf16>(std::sin(7.0F * ++count)));
    }
    const AttentionResults expected = reference_attention(problem);
    const Buffer q = stored<bf16>(problem.q), k = stored<bf16>(problem.k),
                 v = stored<bf16>(problem.v), d_out = stored<bf16>(problem.d_out);
    const Buffer out = unwritten<bf16>(expected.out), d_q = unwritten<bf16>(expected.d_q),
                 d_k = unwritten<bf16>(expected.d_k), d_v = unwritten<bf16>(expected.d_v);
    const Buffer<float> lse(expected.lse.size()), workspace(shapes[1].workspace_bytes / 4);
    const cuda::PlainTensors tensors{q.get(),     k.get(),   v.get(),   out.get(), lse.get(),
                                     d_out.get(), d_q.get(), d_k.get(), d_v.get()};
    const CudnnAttention cudnn = planned(shapes);
    ASSERT_EQ(cudnn.summary(), "cuDNN (emulated)");
    const auto stream = runtime::cuda::create_stream();
    for (const int index : {0, 1}) cudnn.run(index, tensors, workspace.get(), stream.get());
    emulator::finish_all_streams();
    EXPECT_LT(relative_error(lse.read(), expected.lse), 1e-5);
    EXPECT_LT(relative_error(read_widened(out), expected.out), 0x4p-8);
    EXPECT_LT(relative_error(read_widened(d_q), expected.d_q), 0x4p-8);
    EXPECT_LT(relative_error(read_widened(d_k), expected.d_k), 0x4p-8);
    EXPECT_LT(relative_error(read_widened(d_v), expected.d_v), 0x4p-8);
  }
}

TEST_F(CudnnAttentionTest, LeavesALongBackwardPassToUsUnlessItNeedNotRepeat) {
  const auto shapes = layer_shapes(1, 1, 4, 32768, 64 << 20);
  const CudnnAttention repeatable = planned(shapes);
  EXPECT_TRUE(repeatable.serves(0));
  EXPECT_FALSE(repeatable.serves(1));
  EXPECT_THAT(repeatable.summary(), HasSubstr("`--attention fastest` needs less"));
  EXPECT_TRUE(planned(shapes, AttentionKernels::fastest).serves(1));
}

TEST_F(CudnnAttentionTest, DeclinesPiecesThatWouldStartMisaligned) {
  const CudnnAttention cudnn = planned(layer_shapes(3, 4, 2, 9, 70'000));
  EXPECT_TRUE(cudnn.serves(0));
  EXPECT_FALSE(cudnn.serves(1));
  EXPECT_THAT(cudnn.summary(), HasSubstr("a length that 4 divides"));
}

TEST_F(CudnnAttentionTest, IsNotUsedIfAbsentWrongUncheckedOrUnwanted) {
  const auto shapes = layer_shapes(2, 2, 1, 64, 1 << 20);
  const auto expect_unused = [](const CudnnAttention& cudnn, const char* reason) {
    EXPECT_FALSE(cudnn.serves(0) || cudnn.serves(1));
    EXPECT_THAT(cudnn.summary(), AllOf(HasSubstr("own kernels"), HasSubstr(reason)));
  };
  expect_unused(planned(shapes, AttentionKernels::own), "--attention");
  expect_unused({shapes, AttentionKernels::repeatable, {}, 0}, "declines the self-check");
  emulator::settings().cudnn = CudnnState::absent;
  expect_unused(planned(shapes), "there is no cuDNN");
  emulator::settings().cudnn = CudnnState::wrong;
  expect_unused(planned(shapes), "FAILS THE SELF-CHECK: lse[");
}

TEST_F(CudnnAttentionTest, DeclinesDimensionsThatAreNotSequencesAndHeads) {
  auto shapes = layer_shapes(2, 2, 2, 64, 1 << 20);
  shapes[0].v.batch[1] = 0;
  std::swap(shapes[1].lse.batch[0], shapes[1].lse.batch[1]);
  const CudnnAttention cudnn = planned(shapes);
  EXPECT_FALSE(cudnn.serves(0) || cudnn.serves(1));
}

}  // namespace
}  // namespace meshc::kernels::testing
