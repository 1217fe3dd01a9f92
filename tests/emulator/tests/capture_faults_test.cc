// Mistakes with events and graphs that the emulator must report.
#include <gtest/gtest.h>

#include "runtime/engine/cuda/resources.h"
#include "tests/emulator/buffer.h"

namespace meshc::emulator {
namespace {

class CaptureFault : public ::testing::Test {
 protected:
  CaptureFault() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~CaptureFault() override {
    destroy_stream(first_);
    destroy_stream(second_);
  }

  void begin() { cudaStreamBeginCapture(first_, cudaStreamCaptureModeThreadLocal); }
  void make_follow(cudaStream_t later, cudaStream_t earlier) {
    cudaEventRecord(event_.get(), earlier);
    cudaStreamWaitEvent(later, event_.get());
  }
  cudaError_t end() {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(first_, &graph);
    cudaGraphDestroy(graph);
    return status;
  }

  cudaStream_t first_ = create_stream(), second_ = create_stream();
  runtime::cuda::Event event_ = runtime::cuda::create_event();
};

TEST_F(CaptureFault, RunsNothingUntilEachLaunch) {
  int runs = 0;
  begin();
  make_follow(second_, first_);
  enqueue(second_, {.run = [&] { ++runs; }});
  make_follow(first_, second_);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(first_, &graph), cudaSuccess);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  for (int launches = 0; launches < 3; ++launches) {
    cudaStreamSynchronize(first_);
    EXPECT_EQ(runs, launches);
    cudaGraphLaunch(executable, first_);
  }
  cudaStreamSynchronize(first_);
  cudaGraphExecDestroy(executable);
}

TEST_F(CaptureFault, WaitingOnTheHost) {
  begin();
  cudaEventRecord(event_.get(), first_);
  EXPECT_DEATH(cudaStreamSynchronize(first_), "illegal capture");
  EXPECT_DEATH(cudaStreamQuery(second_), "illegal capture");
  EXPECT_DEATH(cudaEventQuery(event_.get()), "illegal capture");
  EXPECT_EQ(end(), cudaSuccess);
  EXPECT_DEATH(cudaEventQuery(event_.get()), "lies within a graph");
}

TEST_F(CaptureFault, EventsThatCrossItsBorder) {
  begin();
  EXPECT_DEATH(make_follow(first_, second_), "work from outside");
  cudaEventRecord(event_.get(), first_);
  EXPECT_EQ(end(), cudaSuccess);
  EXPECT_DEATH(cudaStreamWaitEvent(second_, event_.get()), "one that has ended");
}

TEST_F(CaptureFault, WorkAfterTheJoin) {
  begin();
  make_follow(second_, first_);
  make_follow(first_, second_);
  enqueue(second_, {});
  EXPECT_DEATH(cudaStreamEndCapture(second_, nullptr), "where it began");
  EXPECT_EQ(end(), cudaErrorStreamCaptureUnjoined);
}

TEST_F(CaptureFault, TimingWithoutTime) {
  make_follow(second_, first_);
  finish_all_streams();
  float milliseconds = 0;
  EXPECT_DEATH(cudaEventElapsedTime(&milliseconds, event_.get(), event_.get()), "keep no time");
}

}  // namespace
}  // namespace meshc::emulator
