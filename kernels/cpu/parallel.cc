// OpenMP is not used here: its loops wait for every thread, and spin for milliseconds, so a step
// slows tenfold when another process takes a core. These loops wait only for ranges that have
// begun.

#include "kernels/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "kernels/pause.h"

namespace meshc::kernels::cpu {
namespace {

// A few microseconds of work, which is what it costs to hand a range to another thread.
constexpr int64_t kMinRangeElements = 8192;
// Spare ranges even out unequal tasks, and a thread that loses its core for a while.
constexpr int64_t kRangesPerThread = 128;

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

/// The ranges that are first offered to one thread. It takes them from the front, so that it walks
/// through memory in order, and threads that have run out take them from the back.
class alignas(64) Share {
 public:
  void offer(uint32_t front, uint32_t back) { left_ = {front, back}; }

  std::optional<int64_t> take(bool from_front) {
    for (Span left = left_; left.front < left.back;) {
      const Span rest =
          from_front ? Span{left.front + 1, left.back} : Span{left.front, left.back - 1};
      if (left_.compare_exchange_weak(left, rest)) return from_front ? left.front : rest.back;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Span {
    uint32_t front, back;
  };
  std::atomic<Span> left_;
};

class Pool {
 public:
  struct Loop {
    int64_t tasks, ranges;
    RangeFunction function;
    const void* context;
  };

  explicit Pool(int threads) : shares_(threads) {
    for (int index = 1; index < threads; ++index) {
      helpers_.emplace_back([this, index](const std::stop_token& stop) {
        own_index = index;
        const std::stop_callback wake(stop, [this] { started_.notify(); });
        for (int64_t seen = 0; !stop.stop_requested(); work()) {
          started_.wait_until([&] { return loops_ != seen || stop.stop_requested(); });
          seen = loops_;
        }
      });
    }
  }

  int threads() const { return static_cast<int>(shares_.size()); }

  void run(const Loop& loop) {
    loop_ = loop;
    unfinished_ = loop.ranges;
    for (int i = 0; i < threads(); ++i) {
      shares_[i].offer(loop.ranges * i / threads(), loop.ranges * (i + 1) / threads());
    }
    ++loops_;
    started_.notify();
    work();
    finished_.wait_until([&] { return unfinished_ == 0; });
  }

 private:
  /// `loop_` is read only with a range in hand, which keeps `run` from replacing it.
  void work() {
    for (int i = 0; i < threads(); ++i) {
      Share& share = shares_[(own_index + i) % threads()];
      int64_t done = 0;
      for (; const std::optional<int64_t> range = share.take(i == 0); ++done) {
        const auto [tasks, ranges, function, context] = loop_;
        function(context, tasks * *range / ranges, tasks * (*range + 1) / ranges);
      }
      if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify();
    }
  }

  Loop loop_{};
  std::vector<Share> shares_;
  std::atomic<int64_t> loops_ = 0, unfinished_ = 0;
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
