#include "kernels/cpu/cache.h"

#include <gtest/gtest.h>

#include "kernels/cpu/parallel.h"
#include "tests/kernels/cache_case.h"
#include "tests/kernels/cpu/variants.h"

namespace meshc::kernels::cpu {
namespace {

using CachedAttentionTest = VariantTest;

TEST_P(CachedAttentionTest, MatchesPlainLoops) {
  use_threads(2);
  const auto [instructions, precision] = GetParam();
  for (uint64_t seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(seed);
    const testing::CacheCase c(seed, precision);
    Stored q(c.q, precision), k(c.k, precision), v(c.v, precision);
    Stored out(std::vector<float>(c.out.size(), NAN), precision);
    std::vector<float> lse(c.lse.size(), NAN);
    cached_attention(instructions, c.shape,
                     {c.ring.data(), &c.ring[1], c.slots.data(), c.lineage.data(),
                      c.first_key.data(), c.last_key.data(), c.mask.data(), c.bias.data()},
                     {q.data(), k.data(), v.data(), out.data(), lse.data()});
    EXPECT_LE(c.error(out.read(), c.out), 2e-6 + rounding_error(precision));
    EXPECT_LE(c.error(lse, c.lse), 2e-6);
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, CachedAttentionTest, ::testing::ValuesIn(variants()));

TEST(Cache, SkipsEntriesOutsideIt) {
  const CacheAccess shape{
      .rows = 2, .tokens = 2, .beams = 2, .heads = 1, .entries = 2, .entry_bytes = 4};
  const std::vector<int32_t> entries{1, -1, 2, 0}, slots{1, -1}, beams{1, 0, 0, 1};
  const CachePlaces places{entries.data(), slots.data(), beams.data()};
  std::vector<int32_t> cache(8, 9), values{1, 2, 3, 4};
  cache_write(shape, places, cache.data(), values.data());
  EXPECT_EQ(cache, (std::vector{9, 9, 4, 9, 9, 9, 9, 1}));
  cache_read(shape, places, cache.data(), values.data());
  EXPECT_EQ(values, (std::vector{1, 0, 0, 4}));
}

}  // namespace
}  // namespace meshc::kernels::cpu
