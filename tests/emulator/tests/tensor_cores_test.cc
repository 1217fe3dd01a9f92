// The emulated instructions' layouts, and the mistakes in using them that the emulator must report.
#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "kernels/cuda/floats.cuh"
#include "tests/emulator/buffer.h"

namespace meshc::emulator {
namespace {

namespace cuda = kernels::cuda;

class TensorCores : public ::testing::Test {
 protected:
  TensorCores() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~TensorCores() override { settings() = {}; }

  template <class Kernel, class... Arguments>
  void run(Kernel kernel, size_t shared_bytes, Arguments... arguments) {
    ASSERT_EQ(cuda::launch_with_shared(kernel, 1, kWarp, shared_bytes, stream_, arguments...),
              cudaSuccess);
    finish_all_streams();
  }

  cudaStream_t stream_ = create_stream();
};

/// The emulator follows the PTX manual's formulas. CuTe's traits state the same layouts in another
/// way: as strides over the two digits of the lane (of 4 and 8) and the bits of a value's number.
struct CuteLayout {
  int lane_strides[2], value_strides[3];

  int operator()(int lane, int value) const {
    int index = (lane % 4 * lane_strides[0]) + (lane / 4 * lane_strides[1]);
    for (int bit = 0; bit < 3; ++bit) index += (value >> bit & 1) * value_strides[bit];
    return index;
  }
};

// Into a[k][m], b[k][n] and c[n][m].
constexpr CuteLayout kA{{32, 1}, {16, 8, 128}}, kB{{16, 1}, {8, 64}}, kC{{32, 1}, {16, 8}};
// Into the 256 elements that the lanes point to.
constexpr CuteLayout kLoaded{{2, 8}, {1, 64, 128}}, kLoadedTransposed{{16, 1}, {8, 64, 128}};

template <class Float>
__global__ void multiply(const float* a, const float* b, float* c) {
  const auto pair = [](const float* from, CuteLayout layout, int i) {
    const auto element = [&](int value) {
      return cuda::narrow<Float>(from[layout(lane(), value)]);
    };
    return std::bit_cast<uint32_t>(std::array{element(2 * i), element((2 * i) + 1)});
  };
  const uint32_t left[] = {pair(a, kA, 0), pair(a, kA, 1), pair(a, kA, 2), pair(a, kA, 3)};
  const uint32_t right[] = {pair(b, kB, 0), pair(b, kB, 1)};
  float sums[] = {0.5, 0.5, 0.5, 0.5};
  cuda::mma<Float>(&sums[0], &sums[2], left, right);
  for (int i = 0; i < 4; ++i) c[kC(lane(), i)] = sums[i];
}

TEST_F(TensorCores, MultiplyInCutesLayouts) {
  std::vector<float> a(256), b(128), expected(128, 0.5);
  std::iota(a.begin(), a.end(), -100);
  std::iota(b.begin(), b.end(), -30);
  for (int i = 0; i < 128; ++i) {
    for (int k = 0; k < 16; ++k) expected[i] += a[(16 * k) + (i % 16)] * b[(8 * k) + (i / 16)];
  }
  for (const auto kernel : {multiply<cuda::bf16>, multiply<cuda::f16>}) {
    const Buffer<float> on_a(a), on_b(b), c(128);
    run(kernel, 0, on_a.get(), on_b.get(), c.get());
    EXPECT_EQ(c.read(), expected);
  }
}

enum class Mistake : uint8_t {
  none,
  no_wait,
  no_barrier,
  late_wait,
  misaligned_row,
  absent_lane,
  early_exit
};

template <bool kTranspose>
__global__ void stage_and_load(const uint16_t* in, uint16_t* out, Mistake mistake) {
  uint4* row = &cuda::dynamic_shared<uint4[kWarp]>()[lane()];
  cuda::copy_async(row, reinterpret_cast<const uint4*>(in) + lane(), true);
  if (mistake == Mistake::early_exit) return;
  if (mistake != Mistake::no_wait && mistake != Mistake::late_wait) cuda::wait_for_copies();
  if (mistake != Mistake::no_barrier) __syncthreads();
  if (mistake == Mistake::late_wait) cuda::wait_for_copies();
  if (mistake == Mistake::absent_lane && lane() == 7) return;
  uint32_t loaded[4];
  cuda::load_matrices<kTranspose>(loaded, mistake == Mistake::misaligned_row ? &row->z : &row->x);
  const CuteLayout layout = kTranspose ? kLoadedTransposed : kLoaded;
  for (int i = 0; i < 8; ++i) out[layout(lane(), i)] = loaded[i / 2] >> (i % 2 * 16);
}

class Staging : public TensorCores {
 protected:
  static std::vector<uint16_t> numbers() {
    std::vector<uint16_t> values(256);
    std::iota(values.begin(), values.end(), 1);
    return values;
  }

  void stage(Mistake mistake, size_t shared_bytes = 512, int offset = 0) {
    run(stage_and_load<false>, shared_bytes, in_.get() + offset, out_.get(), mistake);
  }

  Buffer<uint16_t> in_{numbers()}, out_{256};
};

TEST_F(Staging, LoadsMatricesInCutesLayouts) {
  for (const auto kernel : {stage_and_load<false>, stage_and_load<true>}) {
    const Buffer<uint16_t> out(256);
    run(kernel, 512, in_.get(), out.get(), Mistake::none);
    EXPECT_EQ(out.read(), numbers());
  }
}

TEST_F(Staging, CopiesNeedAWaitAndThenABarrier) {
  EXPECT_DEATH(stage(Mistake::no_wait), "a wait is missing");
  EXPECT_DEATH(stage(Mistake::no_barrier), "a barrier is missing");
  EXPECT_DEATH(stage(Mistake::late_wait), "a barrier is missing");
  EXPECT_DEATH(stage(Mistake::early_exit), "ends without waiting");
}

TEST_F(Staging, AddressesAreChecked) {
  EXPECT_DEATH(stage(Mistake::misaligned_row), "ldmatrix reads a misaligned address");
  EXPECT_DEATH(stage(Mistake::none, 512, 4), "copy has a misaligned address");
  EXPECT_DEATH(stage(Mistake::none, 512, 8), "reads 16 bytes out of bounds");
  EXPECT_DEATH(stage(Mistake::none, 496), "beyond its dynamic shared memory");
}

TEST_F(Staging, TheWholeWarpMustTakePart) {
  EXPECT_DEATH(stage(Mistake::absent_lane), "never reach");
}

TEST_F(Staging, MoreThan48KiBNeedsPermission) {
  constexpr int kBytes = 100 << 10;
  stage(Mistake::none, 48 << 10);
  EXPECT_DEATH(stage(Mistake::none, kBytes), "than its kernel was allowed");
  ASSERT_EQ(cuda::allow_shared(stage_and_load<false>, kBytes), cudaSuccess);
  stage(Mistake::none, kBytes);
  settings().capability = 86;
  EXPECT_DEATH((void)cuda::allow_shared(stage_and_load<false>, kBytes), "than the GPU has");
}

TEST_F(Staging, AnOldGpuLacksTheInstructions) {
  settings().capability = 75;
  EXPECT_DEATH(stage(Mistake::none), "needs sm_80");
}

}  // namespace
}  // namespace meshc::emulator
