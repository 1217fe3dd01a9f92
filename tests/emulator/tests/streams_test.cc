// Several communicators on one GPU: their streams, marks, and the order that NCCL needs.
#include "runtime/engine/cuda/streams.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "runtime/engine/cuda/node.h"
#include "runtime/engine/cuda/preflight.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"

namespace meshc::runtime::cuda {
namespace {

using ::testing::ElementsAre;

constexpr int kX = 0, kY = 1;
/// Ranks 0 and 1 lie along y.
const Program kSquare{.mesh = {{"x", 2}, {"y", 2}},
                      .arena_bytes = 256,
                      .groups = {{kX}, {kY}},
                      .marks = 2,
                      .arch = "sm_90"};

/// Four GPUs, driven from one thread. Each has a number for each group, which starts as 1.
class Concurrent : public ::testing::Test {
 protected:
  Concurrent() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
  ~Concurrent() override {
    node_.abort();
    setenv(kImplicitLaunchOrder, "1", 1);
  }

  void prepare() {
    node_.prepare(kSquare, {});
    for (int rank = 0; rank < 4; ++rank) {
      const auto device = node_.open(rank);
      device->call(0, device->collectives());
      constexpr std::array<int32_t, 2> kOnes{1, 1};
      device->write(0, kOnes.data(), sizeof kOnes);
      device->read(0, nullptr, 0);
    }
  }

  Gpu& gpu(int rank) {
    gpus_[rank]->select();
    return *gpus_[rank];
  }
  int32_t* number(int rank, int group) {
    return reinterpret_cast<int32_t*>(gpus_[rank]->arena()) + group;
  }

  /// Marks it in the slot of the group's number.
  void start_sum(int rank, int group) {
    Collectives& collectives = gpu(rank).collectives();
    int32_t* data = number(rank, group);
    collectives.all_reduce(group, Type::i32, Reduction::sum, data, data, 1);
    collectives.mark(group, group);
  }

  /// Queues a kernel that reads the group's number into `seen_`.
  void read_number(int rank, int group) {
    emulator::enqueue(gpu(rank).stream(), {.name = "a kernel", .run = [=, this] {
                                             emulator::touch_global(emulator::Use::read,
                                                                    number(rank, group), 4);
                                             seen_[rank] = *number(rank, group);
                                           }});
  }

  void sum_both_and_read_y(int rank, int slot = kY) {
    start_sum(rank, kX);
    start_sum(rank, kY);
    gpu(rank).collectives().wait_for(slot);
    read_number(rank, kY);
    gpu(rank).collectives().wait();
  }

  /// Whether rank 0 gets as far as its kernel with the work that has been queued.
  bool reads() {
    return emulator::run_until(gpu(0).streams().compute(), [&] { return seen_[0] != 0; });
  }

  std::vector<Gpu*> gpus_;
  std::array<int32_t, 4> seen_{};
  Node node_{{[this](Gpu& opened, Collectives&) { gpus_.push_back(&opened); }}, nullptr};
};

// The sum over x cannot finish without ranks 2 and 3.
TEST_F(Concurrent, AWaitForOneGroupPassesAnotherThatCannotFinish) {
  prepare();
  for (const int rank : {0, 1}) sum_both_and_read_y(rank);
  EXPECT_TRUE(reads());
  EXPECT_EQ(seen_[0], 2);
  EXPECT_FALSE(emulator::finish(gpu(0).streams().compute()));
}

TEST_F(Concurrent, AndSoItDoesInAGraph) {
  prepare();
  std::array<std::optional<StepGraph>, 2> graphs;
  for (const int rank : {0, 1}) {
    graphs[rank].emplace(gpu(rank).stream(), [&] { sum_both_and_read_y(rank); });
  }
  for (const int rank : {0, 1}) {
    gpu(rank);
    graphs[rank]->launch();
  }
  EXPECT_TRUE(reads());
  EXPECT_EQ(seen_[0], 2);
  EXPECT_FALSE(emulator::finish(gpu(0).streams().compute()));
}

TEST_F(Concurrent, AWaitDoesNotFollowItsGroupsLaterExchanges) {
  prepare();
  for (const int rank : {0, 1}) start_sum(rank, kY);
  gpu(0).collectives().recv(kY, Type::i32, number(0, kX), 1, 1);
  gpu(0).collectives().wait_for(kY);
  read_number(0, kY);
  EXPECT_TRUE(reads());
  EXPECT_EQ(seen_[0], 2);
}

// NCCL starts kernels in the order of the calls, and x's second cannot start before its first ends.
TEST_F(Concurrent, AnExchangeThatCannotStartHoldsUpAllLaterOnes) {
  prepare();
  for (const int rank : {0, 1}) {
    start_sum(rank, kX);
    sum_both_and_read_y(rank);
  }
  EXPECT_FALSE(reads());
}

TEST_F(Concurrent, GroupsShareAStreamIfTheUserTurnsNcclsOrderOff) {
  setenv(kImplicitLaunchOrder, "0", 1);
  set_default_variables(kSquare);
  prepare();
  for (const int rank : {0, 1}) sum_both_and_read_y(rank);
  EXPECT_FALSE(reads());
  for (const int rank : {2, 3}) sum_both_and_read_y(rank);
  emulator::finish_all_streams();
  EXPECT_THAT(seen_, ElementsAre(2, 2, 2, 2));
}

TEST_F(Concurrent, EachCommunicatorHasAStreamByDefaultAndTheHostHasOne) {
  struct HostAlongY final : World {
    int process() const override { return 0; }
    int processes() const override { return 8; }
    std::vector<std::string> exchange(std::string_view /*purpose*/,
                                      std::string_view /*text*/) override {
      return {};
    }
    void report_progress() override {}
    Backend backend(const Axes& axes) const override {
      return std::ranges::count(axes, kY) > 0 ? Backend::gloo : Backend::nccl;
    }
  };
  const Program cube{.mesh = {{"x", 2}, {"y", 2}, {"z", 2}}, .groups = {{0}, {1}, {2}, {0, 1}}};
  unsetenv(kImplicitLaunchOrder);
  set_default_variables(cube);
  EXPECT_THAT(assign_streams(cube, alone()), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(assign_streams(cube, HostAlongY()), ElementsAre(0, 1, 2, 1));
}

TEST_F(Concurrent, AWaitForAnotherGroupIsAFault) {
  prepare();
  const auto run = [&] {
    for (int rank = 0; rank < 4; ++rank) sum_both_and_read_y(rank, kX);
    emulator::finish_all_streams();
  };
  EXPECT_DEATH(run(), "a wait for an event is missing");
}

// If the kernels ran side by side this would end, but NCCL does not promise that they do.
TEST_F(Concurrent, CallsInNoCommonOrderAreAFault) {
  prepare();
  const auto run = [&](int first_on_ranks_1_and_2) {
    for (int rank = 0; rank < 4; ++rank) {
      const int first = rank == 1 || rank == 2 ? first_on_ranks_1_and_2 : kX;
      start_sum(rank, first);
      start_sum(rank, 1 - first);
    }
    emulator::finish_all_streams();
  };
  run(kX);
  EXPECT_DEATH(run(kY), "no common order");
}

TEST_F(Concurrent, UnorderedStreamsAreAFaultWithoutNcclsOrder) {
  unsetenv(kImplicitLaunchOrder);
  Communicators communicators({{0, 0}, {1, 1}}, {});
  communicators.connect({.mesh = {{"x", 2}}, .groups = {{0}, {0}}});
  const auto run = [&] {
    cudaSetDevice(0);
    const DeviceMemory memory = allocate_on_gpu(0, 8);
    const std::array streams{create_stream(), create_stream()};
    for (const int group : {0, 1}) {
      communicators.issue(0, group, "a send", [&](ncclComm_t communicator) {
        nccl().Send(memory.get(), 1, ncclInt32, 1, communicator, streams[group].get());
      });
    }
    emulator::finish_all_streams();
  };
  EXPECT_DEATH(run(), "nothing orders two collectives on one GPU");
}

TEST_F(Concurrent, ACallBesideOneInProgressIsAFault) {
  Communicators communicators({{0, 0}, {1, 1}}, {});
  communicators.connect({.mesh = {{"x", 2}}, .groups = {{0}, {0}}});
  const auto run = [&] {
    cudaSetDevice(0);
    const DeviceMemory memory = allocate_on_gpu(0, 8);
    const Stream stream = create_stream();
    const auto send = [&](ncclComm_t communicator) {
      return nccl().Send(memory.get(), 1, ncclInt32, 1, communicator, stream.get());
    };
    std::array<ncclComm_t, 2> handles{};
    for (const int group : {0, 1}) {
      communicators.issue(0, group, "nothing", [&](ncclComm_t each) { handles[group] = each; });
    }
    while (send(handles[0]) != ncclInProgress) {
    }
    send(handles[1]);
  };
  EXPECT_DEATH(run(), "another communicator's is in progress");
}

}  // namespace
}  // namespace meshc::runtime::cuda
