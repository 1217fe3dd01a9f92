// A rank's connection to the coordinator. Its thread sends heartbeats, and ends the process when
// told to or when rank 0 is gone.
#pragma once

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/launch/coordinator_address.h"
#include "runtime/launch/message.h"
#include "runtime/launch/timeouts.h"

namespace meshc::runtime {

class HeartbeatClient {
 public:
  /// Throws unless the coordinator answers. The calling thread is the one that is watched.
  HeartbeatClient(const CoordinatorAddress& coordinator, int rank, int size);
  ~HeartbeatClient();

  /// This host's address on the way to rank 0.
  const std::string& local_address() const { return local_address_; }

  /// As in `World`.
  std::vector<std::string> exchange(std::string_view purpose, std::string_view text);
  void report_progress() { progressed_.store(true, std::memory_order_relaxed); }
  void report_step(int64_t step) { step_ = step; }
  void wait_for_step(int64_t step);
  void begin_wait(std::string_view what);
  void end_wait();

  /// Waits for the coordinator to end the job.
  [[noreturn]] void report_failure(int status, const std::string& message, bool lost_peer);

 private:
  struct Network;

  Message receive_greeting(const CoordinatorAddress& coordinator);
  std::vector<std::string> request(std::string_view purpose, const Message& message);
  // The rest run on `thread_`.
  void run();
  void listen();
  void handle(Message message);
  void send_heartbeat();
  [[noreturn]] void give_up(const std::string& problem);

  int rank_;
  std::unique_ptr<Network> network_;
  std::string local_address_, coordinator_host_;
  Timeouts timeouts_{};
  clockid_t watched_clock_{};
  std::atomic<bool> progressed_ = true, in_last_exchange_ = false;
  std::atomic<int64_t> step_ = 0;

  // Only `thread_` uses these.
  std::optional<SuspendAwareClock> clock_;
  Milliseconds last_heard_{};
  bool urgent_ = false, finished_ = false;
  double cpu_seconds_ = 0;
  uint64_t computing_edges_ = 0;

  std::mutex mutex_;  ///< Guards all below.
  std::string activity_;
  bool waiting_ = false;
  std::condition_variable replied_;
  std::optional<std::vector<std::string>> reply_;
  /// It ends after the last exchange.
  std::jthread thread_;
};

}  // namespace meshc::runtime
