// A call only joins a queue and sets a timer. If `wait` comes first, it cancels the timer and runs
// the queue itself, so no thread is woken. Otherwise the timer wakes a helper that does.
#include "runtime/collectives/overlapped.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/files/descriptor.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kHelperDelayNanoseconds = 200'000;

class Overlapped final : public UniformCollectives {
 public:
  Overlapped(World& world, const Program& program, std::vector<LinkedGroup> groups)
      : world_(world),
        exchanger_(world, std::move(groups)),
        timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create", "a timer") {
    for (const Axes& axes : program.groups) names_.emplace_back(program.mesh, axes);
    helper_ = std::thread([this] { help(); });
  }

  ~Overlapped() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    set_timer(1);
    lock.unlock();
    helper_.join();
  }

  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override {
    enqueue({Exchange::Kind::all_reduce, group, type}, bucket);
  }

  void wait() override {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) return;
    set_timer(0);
    exchanger_.set_urgent(true);
    while (next_ < queue_.size()) {
      const Exchange& call = queue_[next_].call;
      world_.begin_wait(names_[call.group][call.kind]);
      // The helper leaves the rest of the queue to a device that waits.
      waiting_ = true;
      if (running_) {
        idle_.wait(lock, [&] { return !running_; });
      } else if (!failure_) {
        run_next(lock);
      }
      if (failure_) std::rethrow_exception(failure_);
    }
    waiting_ = false;
    exchanger_.set_urgent(false);
    world_.end_wait();
    queue_.clear();
    summands_.clear();
    next_ = 0;
  }

 private:
  struct Entry {
    Exchange call;
    size_t first_summand, summands;
  };

  void start(const Exchange& call) override { enqueue(call, {}); }

  void enqueue(const Exchange& call, std::span<const Summand> bucket) {
    const std::scoped_lock lock(mutex_);
    if (next_ == queue_.size()) set_timer(kHelperDelayNanoseconds);
    queue_.push_back({.call = call, .first_summand = summands_.size(), .summands = bucket.size()});
    summands_.insert(summands_.end(), bucket.begin(), bucket.end());
  }

  void run_next(std::unique_lock<std::mutex>& lock) {
    // Copies, because the device may add to the queue meanwhile.
    const Entry entry = queue_[next_];
    const auto bucket = std::span(summands_).subspan(entry.first_summand, entry.summands);
    bucket_.assign(bucket.begin(), bucket.end());
    running_ = true;
    lock.unlock();
    try {
      exchanger_.run(entry.call, bucket_);
      lock.lock();
      ++next_;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    running_ = false;
    idle_.notify_one();
  }

  void help() {
    for (;;) {
      uint64_t expirations = 0;
      if (read(timer_.get(), &expirations, sizeof expirations) < 0) continue;
      std::unique_lock lock(mutex_);
      while (next_ < queue_.size() && !waiting_ && !closing_ && !failure_) run_next(lock);
      if (closing_) return;
    }
  }

  /// Zero cancels it.
  void set_timer(int64_t nanoseconds) {
    const itimerspec setting{.it_value = {.tv_nsec = nanoseconds}};
    timerfd_settime(timer_.get(), 0, &setting, nullptr);
  }

  World& world_;
  Exchanger exchanger_;
  std::vector<ExchangeNames> names_;  ///< By group.
  Descriptor timer_;

  std::mutex mutex_;  ///< Guards all below. The vectors stop growing after the first step.
  std::condition_variable idle_;
  std::vector<Entry> queue_;
  std::vector<Summand> summands_, bucket_;
  size_t next_ = 0;
  bool running_ = false, waiting_ = false, closing_ = false;
  std::exception_ptr failure_;
  std::thread helper_;
};

}  // namespace

std::unique_ptr<Collectives> overlapped_collectives(World& world, const Program& program,
                                                    std::vector<LinkedGroup> groups) {
  return std::make_unique<Overlapped>(world, program, std::move(groups));
}

}  // namespace meshc::runtime
