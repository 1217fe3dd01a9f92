// Each test runs a correct kernel, then plants one mistake in it that the emulator must report.
#include <gmock/gmock.h>

#include <vector>

#include "kernels/cuda/launch.cuh"
#include "tests/emulator/buffer.h"

namespace meshc::emulator {
namespace {

using ::testing::Each;
using ::testing::IsNan;

constexpr unsigned kThreads = 64;

class KernelFault : public ::testing::Test {
 protected:
  KernelFault() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  template <class Kernel, class... Arguments>
  void start(cudaStream_t stream, Kernel kernel, dim3 blocks, Arguments... arguments) {
    ASSERT_EQ(kernels::cuda::launch(kernel, blocks, kThreads, stream, arguments...), cudaSuccess);
  }

  template <class Kernel, class... Arguments>
  void run(Kernel kernel, dim3 blocks, Arguments... arguments) {
    start(stream_, kernel, blocks, arguments...);
    finish_all_streams();
  }

  cudaStream_t stream_ = create_stream();
  Buffer<float> in_{std::vector(4 * kThreads + 1, 1.0F)}, out_{kThreads};
};

__global__ void reverse_twice(const float* in, float* out, int omitted_barrier) {
  __shared__ float values[kThreads];
  const unsigned opposite = kThreads - 1 - threadIdx.x;
  values[threadIdx.x] = in[threadIdx.x];
  if (omitted_barrier != 1) __syncthreads();
  const float value = values[opposite];
  if (omitted_barrier != 2) __syncthreads();
  values[threadIdx.x] = value;
  __syncthreads();
  out[threadIdx.x] = values[opposite];
}

TEST_F(KernelFault, MissingBarrier) {
  run(reverse_twice, 1, in_.get(), out_.get(), 0);
  EXPECT_THAT(out_.read(), Each(1));
  EXPECT_DEATH(run(reverse_twice, 1, in_.get(), out_.get(), 1), "a barrier (is|may be) missing");
  EXPECT_DEATH(run(reverse_twice, 1, in_.get(), out_.get(), 2), "a barrier is missing");
}

__global__ void synchronize_below(unsigned limit) {
  if (threadIdx.x < limit) __syncthreads();
}

__global__ void synchronize_apart(unsigned limit) {
  if (threadIdx.x < limit) __syncthreads();
  if (threadIdx.x >= limit) __syncthreads();
}

TEST_F(KernelFault, DivergentBarrier) {
  run(synchronize_below, 1, kThreads);
  run(synchronize_apart, 1, kThreads);
  EXPECT_DEATH(run(synchronize_below, 1, 32U), "never reach");
  EXPECT_DEATH(run(synchronize_apart, 1, 32U), "different barriers");
}

__global__ void shuffle_low_half(float* out, int source) {
  if (threadIdx.x % 32 < 16) out[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, source);
}

TEST_F(KernelFault, ShuffleFromAnAbsentLane) {
  run(shuffle_low_half, 1, out_.get(), 15);
  EXPECT_EQ(out_.read()[33], 47);
  EXPECT_DEATH(run(shuffle_low_half, 1, out_.get(), 16), "takes no part");
}

__global__ void sum_four(const float* in, float* out) {
  const float4 values = reinterpret_cast<const float4*>(in)[threadIdx.x];
  out[threadIdx.x] = values.x + values.y + values.z + values.w;
}

TEST_F(KernelFault, MisalignedVectorLoad) {
  run(sum_four, 1, in_.get(), out_.get());
  EXPECT_THAT(out_.read(), Each(4));
  EXPECT_DEATH(run(sum_four, 1, in_.get() + 1, out_.get()), "misaligned address");
}

struct alignas(16) Pack {
  uint16_t at[8];
};

__global__ void copy_pack(const float* in, float* out) {
  if (threadIdx.x == 0) *reinterpret_cast<Pack*>(out) = *reinterpret_cast<const Pack*>(in);
}

/// The compiler may narrow such a load to the one element in use.
__global__ void pick_from_pack(const float* in, float* out) {
  const Pack pack = *reinterpret_cast<const Pack*>(in);
  out[threadIdx.x] = pack.at[1];
}

TEST_F(KernelFault, MisalignedCopyOfAStruct) {
  run(copy_pack, 1, in_.get() + 4, out_.get() + 4);
  run(pick_from_pack, 1, in_.get(), out_.get());
  EXPECT_DEATH(run(copy_pack, 1, in_.get() + 2, out_.get()), "misaligned address");
  EXPECT_DEATH(run(copy_pack, 1, in_.get(), out_.get() + 2), "misaligned address");
  EXPECT_DEATH(run(pick_from_pack, 1, in_.get() + 2, out_.get()), "misaligned address");
  EXPECT_DEATH(run(copy_pack, 1, in_.get(), out_.get() + kThreads), "out of bounds");
}

__global__ void copy(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }

TEST_F(KernelFault, AccessOutsideTheGpusMemory) {
  run(copy, 1, in_.get(), out_.get());
  EXPECT_DEATH(run(copy, 1, in_.get(), out_.get() + 1), "writes 4 bytes out of bounds");
  const std::vector<float> host(kThreads);
  EXPECT_DEATH(run(copy, 1, host.data(), out_.get()), "reads 4 bytes out of bounds");
  const auto* foreign = static_cast<float*>(allocate(1, kThreads * sizeof(float)));
  EXPECT_DEATH(run(copy, 1, foreign, out_.get()), "on another GPU");
}

TEST_F(KernelFault, RaceInDeviceMemory) {
  run(copy, 1, in_.get(), in_.get());
  EXPECT_DEATH(run(copy, 1, in_.get(), in_.get() + 1), "race between threads");
  EXPECT_DEATH(run(copy, 2, in_.get(), out_.get()), "race between blocks");
}

TEST_F(KernelFault, MissingEventWait) {
  cudaStream_t other = create_stream();
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  EXPECT_DEATH(cudaStreamWaitEvent(other, event, 0), "never recorded");
  const auto hand_over = [&](bool wait) {
    start(stream_, copy, 1, in_.get(), out_.get());
    cudaEventRecord(event, stream_);
    if (wait) cudaStreamWaitEvent(other, event, 0);
    start(other, copy, 1, out_.get(), in_.get() + kThreads);
    finish_all_streams();
  };
  hand_over(true);
  EXPECT_THAT(in_.read(), Each(1));
  EXPECT_DEATH(hand_over(false), "race between streams");
  cudaEventDestroy(event);
}

TEST_F(KernelFault, LaunchBeyondTheLimits) {
  EXPECT_DEATH(run(synchronize_below, 0, 0U), "a launch is empty");
  EXPECT_DEATH(run(synchronize_below, dim3(1, 65536), 0U), "too many blocks");
  EXPECT_DEATH((void)kernels::cuda::launch(synchronize_below, 1, 1025, stream_, 0U),
               "too many threads");
  EXPECT_DEATH(start(nullptr, synchronize_below, 1, 0U), "default stream");
}

TEST_F(KernelFault, FreshMemoryIsNan) { EXPECT_THAT(out_.read(), Each(IsNan())); }

__global__ void mark(uint8_t* flags) { flags[threadIdx.x] = 1; }

TEST_F(KernelFault, NeighbouringBytesAreNoRace) {
  const Buffer<uint8_t> flags(kThreads);
  run(mark, 1, flags.get());
  EXPECT_THAT(flags.read(), Each(1));
}

}  // namespace
}  // namespace meshc::emulator
