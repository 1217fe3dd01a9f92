// OpenMP is not used here: its loops wait for every thread, and spin for milliseconds, so a step
// slows tenfold when another process takes a core. These loops wait only for ranges that have
// begun.

#include "kernels/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/pause.h"

namespace meshc::kernels::cpu {
namespace {

// A few microseconds of work, which is what it costs to hand a range to another thread.
constexpr int64_t kMinRangeElements = 8192;
// Spare ranges even out unequal tasks, and a thread that loses its core for a while.
constexpr int64_t kRangesPerThread = 8;

thread_local int own_index = 0;

/// Lets threads wait for atomics to change: they spin briefly, and then sleep.
class Signal {
 public:
  template <class Condition>
  void wait_until(Condition holds) {
    for (int spin = 0; spin < kSpins; ++spin) {
      if (holds()) return;
      pause();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, holds);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_ = 0;
};

class Pool {
 public:
  struct Loop {
    int64_t tasks, ranges;
    RangeFunction function;
    const void* context;
  };

  explicit Pool(int threads) {
    for (int index = 1; index < threads; ++index) {
      helpers_.emplace_back([this, index](const std::stop_token& stop) {
        own_index = index;
        const std::stop_callback wake(stop, [this] { started_.notify(); });
        while (!stop.stop_requested()) {
          started_.wait_until([&] { return unclaimed_ > 0 || stop.stop_requested(); });
          work();
        }
      });
    }
  }

  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  void run(const Loop& loop) {
    loop_ = loop;
    unfinished_ = loop.ranges;
    unclaimed_ = loop.ranges;
    started_.notify();
    work();
    finished_.wait_until([&] { return unfinished_ == 0; });
  }

 private:
  /// `loop_` is read only with a range in hand, which keeps `run` from replacing it.
  void work() {
    for (int64_t left = unclaimed_; left > 0; left = unclaimed_) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      const auto [tasks, ranges, function, context] = loop_;
      const int64_t range = ranges - left;
      function(context, tasks * range / ranges, tasks * (range + 1) / ranges);
      if (--unfinished_ == 0) finished_.notify();
    }
  }

  Loop loop_{};
  std::atomic<int64_t> unclaimed_ = 0, unfinished_ = 0;
  Signal started_, finished_;
  // Last, so that they end before what they use.
  std::vector<std::jthread> helpers_;
};

thread_local std::unique_ptr<Pool> pool;

}  // namespace

void use_threads(int count) { pool = std::make_unique<Pool>(count); }

int thread_count() { return pool ? pool->threads() : 1; }

int thread_index() { return own_index; }

void parallel_for(int64_t tasks, int64_t task_elements, RangeFunction function,
                  const void* context) {
  const int threads = thread_count();
  const int64_t ranges =
      std::min({tasks, tasks * task_elements / kMinRangeElements, threads * kRangesPerThread});
  if (threads == 1 || ranges <= 1) {
    function(context, 0, tasks);
  } else {
    pool->run({tasks, ranges, function, context});
  }
}

}  // namespace meshc::kernels::cpu
