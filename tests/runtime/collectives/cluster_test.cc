// Each rank of `mpirun -np 6 cluster_test BACKEND TIMEOUT` runs these tests, and the conformance
// suite.
#include "runtime/launch/cluster.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <numeric>
#include <thread>
#include <vector>

#include "runtime/base/computing.h"
#include "runtime/collectives/links/gloo.h"
#include "runtime/launch/backends.h"
#include "tests/runtime/collectives/conformance.h"

namespace meshc::runtime::test {
namespace {

using namespace std::chrono_literals;

const Program kProgram{.mesh = {{"x", 2}, {"y", 3}, {"z", 1}}, .groups = {{0, 1}, {0}}, .marks = 1};
constexpr int kRanks = 6, kEveryone = 0, kPairs = 1;

World* world = nullptr;
int timeout_seconds = 0;

void run_device(const Program& program, const DeviceBody& body) {
  body(world->process(), *world->connect(program));
}

INSTANTIATE_TEST_SUITE_P(Cluster, Conformance, testing::Values(Launch(run_device)));

TEST(Cluster, ExchangeCarriesAnyBytes) {
  const auto text_of = [](int rank) {
    return std::string(rank * 300'000, static_cast<char>(rank - 1));
  };
  const std::vector<std::string> texts = world->exchange("a test", text_of(world->process()));
  ASSERT_EQ(texts.size(), kRanks);
  for (int rank = 0; rank < kRanks; ++rank) EXPECT_TRUE(texts[rank] == text_of(rank)) << rank;
  EXPECT_EQ(world->local_processes(), kRanks);
}

TEST(Cluster, WaitsUntilRank0HasReachedTheStep) {
  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  world->report_step(world->process() == 0 ? 6 : 7);
  world->wait_for_step(6);
  // A wait that ended too early would do so meanwhile.
  if (world->process() == 0) std::this_thread::sleep_for(300ms);
  const int64_t reported = now();
  world->report_step(7);
  world->wait_for_step(7);
  const int64_t released = now();
  EXPECT_GE(released, std::stoll(world->exchange("a test", std::to_string(reported))[0]));
}

TEST(Cluster, BuffersThatTakeSeveralRounds) {
  run_device(kProgram, [](int rank, Collectives& collectives) {
    constexpr int kBlock = 100'003, kAll = kRanks * kBlock;
    std::vector<int32_t> in(kAll), sum(kAll), part(kBlock), gathered(kAll), traded(kAll),
        moved(kAll);
    std::iota(in.begin(), in.end(), rank);
    collectives.all_reduce(kEveryone, Type::i32, Reduction::sum, in.data(), sum.data(), kAll);
    collectives.reduce_scatter(kEveryone, Type::i32, in.data(), part.data(), kBlock);
    collectives.all_gather(kEveryone, Type::i32, part.data(), gathered.data(), kBlock);
    collectives.all_to_all(kEveryone, Type::i32, in.data(), traded.data(), kBlock);
    collectives.permute(kEveryone, Type::i32, in.data(), moved.data(), kAll, 5 - rank, 5 - rank);
    std::vector<Summand> bucket;
    for (int at = 0; at < kAll; at += 5000) bucket.push_back({&in[at], std::min(5000, kAll - at)});
    collectives.sum_bucket(kEveryone, Type::i32, bucket);
    collectives.wait();
    int wrong = 0;
    for (int i = 0; i < kAll; ++i) {
      wrong += sum[i] != 6 * i + 15 || gathered[i] != sum[i] || in[i] != sum[i] ||
               traded[i] != rank * kBlock + i % kBlock + i / kBlock || moved[i] != i + 5 - rank;
    }
    EXPECT_EQ(wrong, 0);
  });
}

TEST(Cluster, CountsPastTheLargestInt) {
  if (std::getenv("MESHC_LARGE") == nullptr) GTEST_SKIP() << "MESHC_LARGE=1 runs it, in 4 GiB";
  run_device(kProgram, [](int rank, Collectives& collectives) {
    if (rank % 3 != 0) return;
    std::vector<uint8_t> bytes((1LL << 31) + 5, 1 + rank);
    collectives.all_reduce(kPairs, Type::u8, Reduction::sum, bytes.data(), bytes.data(),
                           std::ssize(bytes));
    collectives.wait();
    EXPECT_EQ(bytes[0], 5);
    EXPECT_EQ(std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1), 0);
  });
}

TEST(Cluster, ExchangesAdvanceWithoutAWait) {
  run_device(kProgram, [](int rank, Collectives& collectives) {
    std::vector<int32_t> ones(100'000, 1);
    collectives.all_reduce(kEveryone, Type::i32, Reduction::sum, ones.data(), ones.data(), 100'000);
    // Rank 0 can only get past this if the others' exchanges run while they are held up below.
    if (rank == 0) collectives.wait();
    world->exchange("a test", "");
    collectives.wait();
    EXPECT_EQ(std::ranges::count(ones, kRanks), 100'000);
  });
}

TEST(Cluster, AWaitForAMarkLeavesLaterExchangesToGoOn) {
  run_device(kProgram, [](int rank, Collectives& collectives) {
    // Without a pause the device runs the first exchange itself, and with one the helper does.
    for (const auto pause : {0ms, 5ms}) {
      int32_t pair = 1, all = 1;
      const auto sum_all = [&] {
        collectives.all_reduce(kEveryone, Type::i32, Reduction::sum, &all, &all, 1);
      };
      if (rank < 3) std::this_thread::sleep_for(4 * pause);
      collectives.all_reduce(kPairs, Type::i32, Reduction::sum, &pair, &pair, 1);
      collectives.mark(kPairs, 0);
      if (rank != 0) sum_all();
      std::this_thread::sleep_for(pause);
      collectives.wait_for(0);
      EXPECT_EQ(pair, 2);
      // All are past their waits before the second sum can finish, and it does without another.
      world->exchange("a test", "");
      if (rank == 0) {
        sum_all();
        collectives.wait();
      }
      world->exchange("a test", "");
      collectives.wait();
      EXPECT_EQ(all, kRanks);
    }
  });
}

TEST(Cluster, BucketsThatTakeSeveralRounds) {
  run_device(kProgram, [](int rank, Collectives& collectives) {
    constexpr std::array kCounts{5, 100'003, 9000, 1, 70'000, 16'000, 16'000, 40'000, 3};
    std::vector<std::vector<int32_t>> blocks, gathered;
    std::vector<Transfer> scatters, gathers;
    for (const int count : kCounts) {
      std::vector<int32_t>& own = blocks.emplace_back(kRanks * count);
      std::iota(own.begin(), own.end(), rank + count);
      int32_t* part = own.data() + (rank * count);
      scatters.push_back({own.data(), part, count});
      gathers.push_back({part, gathered.emplace_back(kRanks * count).data(), count});
    }
    collectives.scatter_bucket(kEveryone, Type::i32, scatters);
    collectives.gather_bucket(kEveryone, Type::i32, gathers);
    collectives.wait();
    int wrong = 0;
    for (const std::vector<int32_t>& sums : gathered) {
      const int count = static_cast<int>(sums.size()) / kRanks;
      for (int i = 0; i < kRanks * count; ++i) wrong += sums[i] != 6 * (i + count) + 15;
    }
    EXPECT_EQ(wrong, 0);
  });
}

TEST(Cluster, WaitingRanksSleep) {
  run_device(kProgram, [](int rank, Collectives& collectives) {
    world->exchange("a test", "");
    const std::clock_t start = std::clock();
    if (rank == 0) std::this_thread::sleep_for(1s);
    int32_t one = 1;
    collectives.all_reduce(kEveryone, Type::i32, Reduction::sum, &one, &one, 1);
    collectives.wait();
    // Five that spin would use a fifth of a second each, even on one core.
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 8);
  });
}

TEST(Timeout, OutlastsSlowWorkThatAdvances) {
  const auto for_the_timeout = [](int rank, auto work) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(timeout_seconds);
    while (world->process() == rank && std::chrono::steady_clock::now() < end) work();
    EXPECT_EQ(world->exchange("a test", "").size(), kRanks);
  };
  // A save, and then a long step.
  for_the_timeout(1, [] {
    std::this_thread::sleep_for(500ms);
    world->report_progress();
  });
  const Computing computing;
  for_the_timeout(2, [] {});
}

}  // namespace
}  // namespace meshc::runtime::test

int main(int argc, char** argv) {
  using namespace meshc::runtime;
  testing::InitGoogleTest(&argc, argv);
  const std::optional<Launcher> launcher = find_launcher(std::getenv);
  if (!launcher || argc != 3) return 2;
  test::timeout_seconds = std::stoi(argv[2]);
  Cluster cluster(*launcher,
                  choose_backends(argv[1], test::kProgram.mesh, launcher,
                                  {.mpi = mpi_flavor(), .gloo = has_gloo()}),
                  {.timeout_seconds = 1.0 * test::timeout_seconds});
  cluster.discover_hosts();
  test::world = &cluster;
  const int status = RUN_ALL_TESTS();
  cluster.finalize();
  return status;
}
