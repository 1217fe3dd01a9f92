// Mistakes in the use of copies, cuBLASLt and NCCL that the emulator must report.
#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "runtime/engine/cuda/node.h"
#include "tests/emulator/buffer.h"

namespace meshc::emulator {
namespace {

using namespace runtime;

/// Two GPUs in two groups, driven from one thread.
class LibraryFault : public ::testing::Test {
 protected:
  static constexpr kernels::MatrixStrides kSquare{16, 4, 1, 16};

  LibraryFault() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    node_.prepare({.mesh = {{"x", 2}},
                   .arena_bytes = 1024,
                   .groups = {{0}, {0}},
                   .products = {{1, 4, 4, 4, kSquare, kSquare, kSquare}},
                   .arch = "sm_90"},
                  {});
  }

  ~LibraryFault() override { node_.abort(); }

  cuda::Gpu& select(int rank) {
    const auto device = node_.open(rank);
    device->call(0, device->collectives());
    return *selected_;
  }

  float* at(int64_t index) { return reinterpret_cast<float*>(selected_->arena()) + index; }

  void all_reduce(int rank, int group, int64_t count, int64_t out = 0) {
    Collectives& collectives = select(rank).collectives();
    collectives.all_reduce(group, Type::f32, Reduction::sum, at(0), at(out), count);
    collectives.wait();
  }

  void multiply(int64_t a, int64_t b, int64_t c) {
    const cuda::Products& products = select(0).products();
    products.run(0, at(a), at(b), at(c), nullptr, nullptr);
    finish_all_streams();
  }

  cuda::Gpu* selected_ = nullptr;
  cuda::Node node_{{[this](cuda::Gpu& gpu, Collectives&) { selected_ = &gpu; }}, nullptr};
};

TEST_F(LibraryFault, MismatchedCollective) {
  all_reduce(0, 0, 8);
  EXPECT_DEATH(all_reduce(1, 0, 9), "mismatched collectives: GPU 1 issues all-reduce of 9");
  Collectives& collectives = select(1).collectives();
  EXPECT_DEATH(collectives.all_gather(0, Type::f32, at(0), at(8), 8), "mismatched collectives");
  all_reduce(1, 0, 8);
  finish_all_streams();
}

TEST_F(LibraryFault, CommunicatorsUsedInOppositeOrders) {
  const auto both = [&](int first_on_gpu_1) {
    all_reduce(0, 0, 8);
    all_reduce(0, 1, 8);
    all_reduce(1, first_on_gpu_1, 8);
    all_reduce(1, 1 - first_on_gpu_1, 8);
    finish_all_streams();
  };
  both(0);
  EXPECT_DEATH(both(1), "deadlock; each of these waits");
}

TEST_F(LibraryFault, CollectiveWithBadBuffers) {
  EXPECT_DEATH(all_reduce(0, 0, 8, 1), "overlap");
  EXPECT_DEATH(all_reduce(0, 0, 257), "not within the memory of GPU 0");
}

TEST_F(LibraryFault, AllocationAmongCollectives) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 4), cudaSuccess);
  all_reduce(0, 0, 8);
  EXPECT_DEATH(cudaFree(memory), "can deadlock");
  EXPECT_DEATH(cudaMalloc(&memory, 4), "can deadlock");
}

TEST_F(LibraryFault, CollectivesAndGraphs) {
  const auto capture = [&](int rank) {
    return cuda::StepGraph(select(rank).stream(), [&] { all_reduce(rank, 0, 8); });
  };
  const cuda::StepGraph graph = capture(0);
  graph.launch();
  EXPECT_DEATH(all_reduce(1, 0, 8), "mismatched collectives: .* in a graph");
  EXPECT_DEATH(capture(1), "making a graph can deadlock");
}

TEST_F(LibraryFault, ProductWithBadOperands) {
  multiply(4, 20, 36);
  EXPECT_DEATH(multiply(2, 20, 36), "less aligned");
  EXPECT_DEATH(multiply(4, 20, 32), "cublasLtMatmul .* race");
  EXPECT_DEATH(multiply(4, 20, 244), "out of bounds");
}

TEST_F(LibraryFault, HostMemoryMisused) {
  all_reduce(0, 0, 8);  // Holds up GPU 0's stream.
  cudaStream_t stream = selected_->stream();
  float pageable = 0;
  EXPECT_DEATH(cudaMemcpyAsync(at(8), &pageable, 4, cudaMemcpyHostToDevice, stream), "pinned");
  auto* pinned = static_cast<float*>(allocate(kPinned, 4));
  cudaMemcpyAsync(at(8), pinned, 4, cudaMemcpyHostToDevice, stream);
  const auto reuse_early = [&] {
    *pinned = 1;
    all_reduce(1, 0, 8);
    finish_all_streams();
  };
  EXPECT_DEATH(reuse_early(), "the host changed");
}

TEST(Streams, RunInVaryingOrders) {
  const std::vector streams = {create_stream(), create_stream()};
  std::set<std::vector<int>> orders;
  for (int round = 0; round < 200; ++round) {
    std::vector<int> order;
    for (int i = 0; i < 4; ++i) enqueue(streams[i % 2], {.run = [&, i] { order.push_back(i); }});
    finish_all_streams();
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 6);  // The ways to interleave two pairs.
}

}  // namespace
}  // namespace meshc::emulator
