#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "kernels/cuda/attention/tensor_head.cuh"
#include "tests/emulator/buffer.h"

namespace meshc::kernels::testing {
namespace {

constexpr int kMaskQueries = 16, kMaskKeys = 64, kMaskKeyStart = 5;
constexpr uint64_t kMaskStream = random_stream(1, 2);

template <bool kByKey>
__global__ void mask_kernel(const int64_t* random_rows, float dropout, int32_t* mask) {
  const cuda::ScoreTile<kMaskQueries, kMaskKeys, kByKey> tile{0, 0};
  using Values = decltype(tile)::Values;
  cuda::DropoutMask(kMaskStream, dropout, kMaskKeyStart)
      .for_each(tile, random_rows, 0, [&](int r, int c, int i, bool kept) {
        mask[(i * kMaskKeys) + (kByKey ? Values::row(r) : Values::column(c))] = kept ? 1 : 0;
      });
}

/// Of successive rows, where the first entry has the index `start`.
void expect_defined_mask(int64_t start, float dropout) {
  std::vector<int64_t> rows;
  std::vector<int32_t> expected;
  for (int64_t i = 0; i < kMaskQueries * kMaskKeys; ++i) {
    if (i % kMaskKeys == 0) rows.push_back(start + i - kMaskKeyStart);
    expected.push_back(random_uniform(kMaskStream, start + i) >= dropout ? 1 : 0);
  }
  const emulator::Buffer on_rows(rows);
  cudaStream_t stream = emulator::create_stream();
  for (const auto kernel : {mask_kernel<false>, mask_kernel<true>}) {
    const emulator::Buffer<int32_t> mask(expected.size());
    EXPECT_EQ(
        cuda::launch_grid(kernel, {1, cuda::kWarpSize}, stream, on_rows.get(), dropout, mask.get()),
        cudaSuccess);
    EXPECT_EQ(mask.read(), expected) << "from " << start << " at " << dropout;
  }
  emulator::destroy_stream(stream);
}

TEST(TensorDropout, KeepsTheDefinedEntriesWhereverAnIndexCarries) {
  for (const int64_t boundary : {int64_t{3} << 16, int64_t{3} << 32}) {
    for (int before = 0; before <= kMaskKeys; ++before) expect_defined_mask(boundary - before, 0.5);
  }
}

TEST(TensorDropout, KeepsADrawThatEqualsTheRateAndDropsOneJustBelow) {
  for (int64_t index = 100; index < 132; ++index) {
    const float draw = random_uniform(kMaskStream, index);
    expect_defined_mask(100, draw);
    expect_defined_mask(100, draw + 0x1p-24F);
  }
}

}  // namespace
}  // namespace meshc::kernels::testing
