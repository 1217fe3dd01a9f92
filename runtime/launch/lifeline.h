// A rank's line to the referee. Its thread sends signs of life, and ends the process when told to
// or when rank 0 is gone.
#pragma once

#include <atomic>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/launch/invitation.h"
#include "runtime/launch/line.h"
#include "runtime/launch/timing.h"

namespace meshc::runtime {

class Lifeline {
 public:
  /// Throws unless the invitation's referee answers. The calling thread is the one that is watched.
  Lifeline(const Invitation& invitation, int rank, int size);

  /// This host's address on the way to rank 0.
  std::string address() const { return local_endpoint(line_.socket()).address; }

  /// As in `World`.
  std::vector<std::string> exchange(std::string_view purpose, std::string_view text);
  void report_progress() { advanced_.store(true, std::memory_order_relaxed); }
  void begin_wait(std::string_view what);
  void end_wait();

  /// Sends a `failure` or `lost_peer`, and waits for the job to end.
  [[noreturn]] void report(Message::Kind kind, int status, const std::string& message);

 private:
  void await_greeting(const Invitation& invitation);
  void watch();
  void take(Message message);
  void send_beat();
  [[noreturn]] void give_up(const std::string& deed);

  int rank_;
  std::string referee_host_;
  Timing timing_{};
  Poller poller_;
  clockid_t watched_clock_{};
  std::atomic<bool> advanced_ = true;

  std::mutex mutex_;  ///< Guards all below.
  Line line_;
  std::string activity_;
  bool waiting_ = false, hurried_ = false;
  double cpu_seconds_ = 0;
  uint64_t computing_edges_ = 0;
  std::condition_variable answered_;
  std::optional<std::vector<std::string>> texts_;
  bool in_last_exchange_ = false, finished_ = false;
  /// It ends after the last exchange.
  std::jthread thread_;
};

}  // namespace meshc::runtime
