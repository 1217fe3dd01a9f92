// A thread of rank 0 that every rank, itself included, keeps a line to. It carries
// `World::exchange`, and when the job must end it tells all ranks why and ends them. It uses no
// back end, because those cannot say who is at fault, and are what hangs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/launch/invitation.h"
#include "runtime/launch/line.h"
#include "runtime/launch/verdict.h"

namespace meshc::runtime {

class Referee {
 public:
  Referee(const std::string& address, int size, Timing timing);

  const Invitation& invitation() const { return invitation_; }

 private:
  struct Caller {
    explicit Caller(int socket) : line(socket) {}
    Line line;
    std::optional<int> rank;  ///< Once admitted.
  };

  void serve();
  void accept_callers();
  void listen_to(int socket);
  void admit(Caller& caller, const Message& hello);
  void take(int rank, const Message& message);
  void take_text(int rank, const Message& message);
  void note_trouble(int rank, Standing::State state);
  void broadcast(const Message& message);
  [[noreturn]] void end_job(const Verdict& verdict);

  Timing timing_;
  WakingClock clock_;
  Descriptor listener_;
  Invitation invitation_;
  Poller poller_;
  std::map<int, Caller> callers_;  ///< By socket.
  std::vector<Standing> ranks_;
  /// The exchange that is under way.
  std::vector<std::string> texts_;
  std::string purpose_;
  int first_to_arrive_ = 0;
  size_t arrivals_ = 0;
  bool troubled_ = false, finished_ = false;
  /// It ends after the last exchange.
  std::jthread thread_;
};

}  // namespace meshc::runtime
