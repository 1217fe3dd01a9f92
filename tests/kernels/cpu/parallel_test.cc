#include "kernels/cpu/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace meshc::kernels::cpu {
namespace {

TEST(ParallelFor, RunsEveryTaskOnce) {
  for (const int threads : {1, 2, 3}) {
    use_threads(threads);
    for (const int64_t tasks : {0, 1, 2, 7, 1000}) {
      std::vector<int> runs(tasks);
      parallel_for(tasks, 1 << 20, [&](int64_t begin, int64_t end) {
        EXPECT_LT(thread_index(), threads);
        for (int64_t task = begin; task < end; ++task) ++runs[task];
      });
      EXPECT_EQ(runs, std::vector<int>(tasks, 1));
    }
  }
}

TEST(ParallelFor, KeepsLoopsThatFollowEachOtherApart) {
  use_threads(4);
  std::vector<int> values(16);
  for (int round = 0; round < 5000; ++round) {
    parallel_for(16, 1 << 20, [&values, round](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) values[task] += round;
    });
  }
  EXPECT_EQ(values, std::vector<int>(16, 4999 * 5000 / 2));
}

TEST(ParallelFor, RunsASmallLoopInOnePieceOnTheCaller) {
  use_threads(2);
  std::atomic<int> ranges = 0;
  const std::thread::id caller = std::this_thread::get_id();
  parallel_for(64, 64, [&](int64_t, int64_t) {
    ++ranges;
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
  EXPECT_EQ(ranges, 1);
}

TEST(ParallelFor, EachDeviceHasItsOwnThreadCount) {
  use_threads(2);
  std::thread([] {
    use_threads(3);
    EXPECT_EQ(thread_count(), 3);
  }).join();
  EXPECT_EQ(thread_count(), 2);
}

}  // namespace
}  // namespace meshc::kernels::cpu
