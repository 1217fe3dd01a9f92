// The devices of this process, each on a thread of its own.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/engine/device/device.h"

namespace meshc::runtime {

/// On the caller's thread, the first device's work shows a launcher's other ranks that this one is
/// alive. But that thread must then make every call, and can serve no other device.
enum class FirstThread : uint8_t { callers, own };

class DeviceThreads {
 public:
  /// Opens the devices.
  DeviceThreads(Target& target, int first_rank, int count,
                FirstThread first = FirstThread::callers);
  ~DeviceThreads() { close(); }

  int first_rank() const { return first_rank_; }
  int count() const { return static_cast<int>(devices_.size()); }

  /// Calls `work(rank, device)` on all devices at once, and waits for all. The first exception
  /// aborts the target, so that no device waits for the one that failed, and is thrown here.
  template <class Work>
  void run(const Work& work) {
    const auto job = [&](int index) { work(first_rank_ + index, *devices_[index]); };
    run_job(std::cref(job));
  }

 private:
  using Job = std::function<void(int index)>;

  void run_job(const Job& job);
  void attempt(const Job& job, int index);
  void serve(int index);
  void close();

  Target* target_;
  int first_rank_;
  bool borrows_caller_;
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::thread> threads_;

  std::mutex mutex_;  ///< Guards all below.
  std::condition_variable posted_, finished_;
  const Job* job_ = nullptr;  ///< Null tells the threads to close their devices.
  int64_t jobs_posted_ = 0;
  int busy_threads_ = 0;
  std::exception_ptr failure_;
};

}  // namespace meshc::runtime
