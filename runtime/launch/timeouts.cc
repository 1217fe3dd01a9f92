#include "runtime/launch/timeouts.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

namespace meshc::runtime {

std::string Timeouts::describe() const {
  return fmt::format("(--timeout is {:g} s)", std::chrono::duration<double>(timeout).count());
}

bool sleep_unless_stopped(const std::stop_token& stop, Milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace meshc::runtime
