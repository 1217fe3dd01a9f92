// A call only joins a queue and sets a timer. If a wait comes first, it cancels the timer and runs
// the exchanges itself, so no thread is woken. Otherwise the timer wakes a helper that does.
#include "runtime/collectives/overlapped.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/files/descriptor.h"
#include "runtime/collectives/time_slice.h"

namespace meshc::runtime {
namespace {

/// Just long enough for a wait that follows its call at once.
constexpr int64_t kHelperDelayNanoseconds = 20'000;

class Overlapped final : public UniformCollectives {
 public:
  Overlapped(World& world, const Program& program, std::vector<LinkedGroup> groups)
      : world_(world),
        exchanger_(world, std::move(groups)),
        timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create", "a timer"),
        group_ends_(program.groups.size()),
        marks_(program.marks) {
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

  void mark(int group, int slot) override { marks_[slot] = group_ends_[group]; }

  void wait_for(int slot) override {
    if (const size_t end = std::exchange(marks_[slot], 0)) finish(end);
  }

  void wait() override {
    if (queue_.empty()) return;
    finish(queue_.size());
    std::ranges::fill(group_ends_, 0);
    std::ranges::fill(marks_, 0);
    const std::scoped_lock lock(mutex_);
    queue_.clear();
    tensors_.clear();
    next_ = awaited_ = 0;
  }

 private:
  struct Entry {
    Exchange call;
    size_t first_tensor, tensors;
  };

  void start(const Exchange& call) override {
    const std::scoped_lock lock(mutex_);
    const size_t first = tensors_.size();
    call.for_each_tensor([&](const Transfer& tensor) { tensors_.push_back(tensor); });
    queue_.push_back({.call = call, .first_tensor = first, .tensors = tensors_.size() - first});
    group_ends_[call.group] = queue_.size();
    if (next_ + 1 == queue_.size()) set_timer(kHelperDelayNanoseconds);
  }

  /// Returns once the first `end` entries of the queue are complete.
  void finish(size_t end) {
    std::unique_lock lock(mutex_);
    if (next_ >= end) return;
    const bool helper_has_begun = running_;
    if (!helper_has_begun) set_timer(0);
    awaited_ = end;
    exchanger_.set_urgent(true);
    while (next_ < end) {
      if (failure_) std::rethrow_exception(failure_);
      const size_t current = next_;
      world_.begin_wait(names_[queue_[current].call.group][queue_[current].call.kind]);
      if (helper_has_begun) {
        advanced_.wait(lock, [&] { return next_ > current || failure_; });
      } else {
        run_next(lock);
      }
    }
    world_.end_wait();
    if (!helper_has_begun && next_ < queue_.size()) set_timer(kHelperDelayNanoseconds);
  }

  void run_next(std::unique_lock<std::mutex>& lock) {
    // Copies, because the device may add to the queue meanwhile.
    const Entry entry = queue_[next_];
    const auto tensors = std::span(tensors_).subspan(entry.first_tensor, entry.tensors);
    running_tensors_.assign(tensors.begin(), tensors.end());
    running_ = true;
    lock.unlock();
    try {
      exchanger_.run(entry.call, running_tensors_);
      lock.lock();
      // A helper that went on spinning could keep the device from its core.
      if (++next_ == awaited_) exchanger_.set_urgent(false);
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    running_ = false;
    advanced_.notify_one();
  }

  /// Once it has begun, it runs the queue to its end.
  void help() {
    shorten_time_slice();
    for (;;) {
      uint64_t expirations = 0;
      if (read(timer_.get(), &expirations, sizeof expirations) < 0) continue;
      std::unique_lock lock(mutex_);
      while (next_ < queue_.size() && !running_ && !closing_ && !failure_) run_next(lock);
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
  /// The device's own. Each counts the queue's entries up to a group's latest, or up to a mark.
  std::vector<size_t> group_ends_, marks_;

  /// Guards all below, of which only the device changes `queue_`. The vectors stop growing after
  /// the first step.
  std::mutex mutex_;
  std::condition_variable advanced_;
  std::vector<Entry> queue_;
  std::vector<Transfer> tensors_, running_tensors_;
  size_t next_ = 0, awaited_ = 0;
  bool running_ = false, closing_ = false;
  std::exception_ptr failure_;
  std::thread helper_;
};

}  // namespace

std::unique_ptr<Collectives> overlapped_collectives(World& world, const Program& program,
                                                    std::vector<LinkedGroup> groups) {
  return std::make_unique<Overlapped>(world, program, std::move(groups));
}

}  // namespace meshc::runtime
