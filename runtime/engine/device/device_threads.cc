#include "runtime/engine/device/device_threads.h"

namespace meshc::runtime {

DeviceThreads::DeviceThreads(Target& target, int first_rank, int count, FirstThread first)
    : target_(&target),
      first_rank_(first_rank),
      borrows_caller_(first == FirstThread::callers),
      devices_(count) {
  try {
    for (int index = borrows_caller_ ? 1 : 0; index < count; ++index)
      threads_.emplace_back([this, index] { serve(index); });
    run_job([this](int index) { devices_[index] = target_->open(first_rank_ + index); });
  } catch (...) {
    close();
    throw;
  }
}

void DeviceThreads::run_job(const Job& job) {
  std::unique_lock lock(mutex_);
  job_ = &job;
  ++jobs_posted_;
  busy_threads_ = static_cast<int>(threads_.size());
  lock.unlock();
  posted_.notify_all();
  if (borrows_caller_) attempt(job, 0);
  lock.lock();
  finished_.wait(lock, [&] { return busy_threads_ == 0; });
  if (failure_) std::rethrow_exception(failure_);
}

void DeviceThreads::attempt(const Job& job, int index) {
  try {
    job(index);
  } catch (...) {
    std::unique_lock lock(mutex_);
    // Later failures are only the echo of the abort.
    if (failure_) return;
    failure_ = std::current_exception();
    lock.unlock();
    target_->abort();
  }
}

void DeviceThreads::serve(int index) {
  std::unique_lock lock(mutex_);
  for (int64_t jobs_done = 0;; ++jobs_done) {
    posted_.wait(lock, [&] { return jobs_posted_ > jobs_done; });
    const Job* job = job_;
    lock.unlock();
    if (job == nullptr) break;
    attempt(*job, index);
    lock.lock();
    if (--busy_threads_ == 0) finished_.notify_one();
  }
  devices_[index].reset();
}

void DeviceThreads::close() {
  std::unique_lock lock(mutex_);
  job_ = nullptr;
  ++jobs_posted_;
  lock.unlock();
  posted_.notify_all();
  if (borrows_caller_) devices_[0].reset();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace meshc::runtime
