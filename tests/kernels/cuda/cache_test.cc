#include "kernels/cuda/cache.cuh"

#include "tests/kernels/cache_case.h"
#include "tests/kernels/cuda/run_attention.h"

namespace meshc::kernels::testing {
namespace {

template <class Float>
void expect_cached_attention(const CacheCase& c, double rounding) {
  const Buffer ring(c.ring), slots(c.slots), lineage(c.lineage), first(c.first_key),
      last(c.last_key);
  const Buffer mask(c.mask);
  const Buffer bias(c.bias);
  const Buffer q = stored<Float>(c.q), k = stored<Float>(c.k), v = stored<Float>(c.v);
  const Buffer<Float> out(c.out.size());
  const Buffer<float> lse(c.lse.size());
  cudaStream_t stream = emulator::create_stream();
  EXPECT_EQ(cuda::cached_attention<Float>(c.shape,
                                          {ring.get(), ring.get() + 1, slots.get(), lineage.get(),
                                           first.get(), last.get(), mask.get(), bias.get()},
                                          q.get(), k.get(), v.get(), out.get(), lse.get(), stream),
            cudaSuccess);
  emulator::finish_all_streams();
  emulator::destroy_stream(stream);
  EXPECT_LE(c.error(read_widened(out), c.out), 2e-6 + rounding);
  EXPECT_LE(c.error(lse.read(), c.lse), 2e-6);
}

TEST(CudaCachedAttention, MatchesPlainLoops) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    expect_cached_attention<float>({seed, Precision::f32}, 0);
  }
  expect_cached_attention<cuda::bf16>({8, Precision::bf16}, 0x1p-8);
}

}  // namespace
}  // namespace meshc::kernels::testing
