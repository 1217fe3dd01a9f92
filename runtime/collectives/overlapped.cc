// A call only joins a queue and sets a timer. If `wait` comes first, it cancels the timer and runs
// the queue itself, so no thread is woken. Otherwise the timer wakes a helper that does.
#include "runtime/collectives/overlapped.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "runtime/files/descriptor.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kHelperDelayNanoseconds = 200'000;

/// In the order of `Call::Kind`.
constexpr std::array kKindNames{"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                "permute",    "send",       "recv",           "all_reduce"};

class Overlapped final : public Collectives {
 public:
  Overlapped(World& world, const Program& program, std::vector<LinkedGroup> groups)
      : world_(world),
        exchanger_(world, std::move(groups)),
        timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create", "a timer") {
    for (const Axes& axes : program.groups) {
      std::vector<std::string> dimensions;
      dimensions.reserve(axes.size());
      for (const int axis : axes) dimensions.push_back(program.mesh[axis].name);
      for (const char* kind : kKindNames) {
        names_.push_back(fmt::format("{} over {}", kind, fmt::join(dimensions, "+")));
      }
    }
    helper_ = std::thread([this] { help(); });
  }

  ~Overlapped() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    set_timer(1);
    lock.unlock();
    helper_.join();
  }

  void all_reduce(int group, Type type, Reduction reduction, const void* in, void* out,
                  int64_t count) override {
    start({Call::Kind::all_reduce, group, type, reduction, in, out, count});
  }
  void all_gather(int group, Type type, const void* in, void* out, int64_t count) override {
    start({Call::Kind::all_gather, group, type, Reduction::sum, in, out, count});
  }
  void reduce_scatter(int group, Type type, const void* in, void* out, int64_t count) override {
    start({Call::Kind::reduce_scatter, group, type, Reduction::sum, in, out, count});
  }
  void all_to_all(int group, Type type, const void* in, void* out, int64_t count) override {
    start({Call::Kind::all_to_all, group, type, Reduction::sum, in, out, count});
  }
  void permute(int group, Type type, const void* in, void* out, int64_t count, int source,
               int target) override {
    start({Call::Kind::permute, group, type, Reduction::sum, in, out, count, source, target});
  }
  void send(int group, Type type, const void* in, int64_t count, int target) override {
    start({Call::Kind::send, group, type, Reduction::sum, in, nullptr, count, 0, target});
  }
  void recv(int group, Type type, void* out, int64_t count, int source) override {
    start({Call::Kind::recv, group, type, Reduction::sum, nullptr, out, count, source});
  }
  void sum_bucket(int group, Type type, std::span<const Summand> bucket) override {
    start({Call::Kind::sum_bucket, group, type, Reduction::sum}, bucket);
  }

  void wait() override {
    std::unique_lock lock(mutex_);
    if (queue_.empty()) return;
    set_timer(0);
    exchanger_.set_urgent(true);
    while (next_ < queue_.size()) {
      const Call& call = queue_[next_].call;
      world_.begin_wait(names_[(call.group * kKindNames.size()) + static_cast<int>(call.kind)]);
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
    Call call;
    size_t first_summand, summands;
  };

  void start(const Call& call, std::span<const Summand> bucket = {}) {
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
  std::vector<std::string> names_;  ///< By group, then kind.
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
