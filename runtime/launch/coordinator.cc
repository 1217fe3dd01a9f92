#include "runtime/launch/coordinator.h"

#include <map>
#include <random>
#include <set>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/launch/connection.h"
#include "runtime/launch/failure_detection.h"
#include "runtime/launch/network.h"

namespace meshc::runtime {
namespace {

using asio::ip::tcp;
using Kind = Message::Kind;
using State = RankStatus::State;

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

class Server {
 public:
  Server(const std::string& ip, int size, Timeouts timeouts)
      : timeouts_(timeouts),
        clock_(timeouts.heartbeat_interval()),
        acceptor_(io_, {asio::ip::make_address(ip), 0}, /*reuse_addr=*/false),
        address_{ip, acceptor_.local_endpoint().port(), random_token(), random_token()},
        ranks_(size),
        parts_(size) {
    ranks_[0].host = host_name();
  }

  const CoordinatorAddress& address() const { return address_; }

  void run() {
    try {
      accept();
      while (!finished_) {
        run_for(failing_ ? kGraceAfterDeath / 4 : timeouts_.heartbeat_interval() / 2);
        if (!finished_) check_ranks();
      }
    } catch (const std::exception& error) {
      end({kExitFailure, error.what()});
    }
    if (failure_) abort_ranks();
    // Each rank hangs up once it has the last reply.
    run_for(timeouts_.stall_limit());
  }

 private:
  /// `io_.stop()` cuts it short.
  void run_for(Milliseconds time) {
    io_.restart();
    io_.run_for(time);
  }

  void check_ranks() {
    if (const auto failure = detect_failure(ranks_, clock_.now(), timeouts_)) return end(*failure);
    if (!failing_) broadcast({Kind::keepalive});
  }

  void accept() {
    acceptor_.async_accept([this](std::error_code error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error == asio::error::no_descriptors) {
        return end({kExitFailure,
                    fmt::format("rank 0 needs an open file for each of {} ranks; raise `ulimit -n`",
                                ranks_.size())});
      }
      if (!error) greet(std::make_shared<Connection>(std::move(socket)));
      accept();
    });
  }

  void greet(const std::shared_ptr<Connection>& connection) {
    unadmitted_.insert(connection);
    connection->send(
        {Kind::greeting,
         {address_.server_token, std::to_string(timeouts_.timeout.count()), ranks_[0].host}});
    connection->receive(
        kMostHandshakeBytes, [this, connection](const std::optional<Message>& hello) {
          if (hello && hello->kind == Kind::hello && hello->field(0) == address_.client_token) {
            return admit(connection, *hello);
          }
          unadmitted_.erase(connection);
        });
  }

  void admit(const std::shared_ptr<Connection>& connection, const Message& hello) {
    const int64_t rank = hello.number(1), size = hello.number(2);
    if (size != std::ssize(ranks_) || rank < 0 || rank >= size || connections_.contains(rank)) {
      return connection->send(
          {Kind::rejection,
           {fmt::format(
               "rank {} of {} met another job, of {} ranks, that has no place for it; give "
               "each rank its own number, and each job its own --rendezvous folder",
               rank, size, ranks_.size())}});
    }
    unadmitted_.erase(connection);
    connections_[rank] = connection;
    const Milliseconds now = clock_.now();
    ranks_[rank] = {
        .state = State::running, .host = hello.field(3), .last_heard = now, .last_progress = now};
    listen_to(rank);
    if (connections_.size() < ranks_.size()) return;
    acceptor_.close();
    for (const auto& stranger : std::exchange(unadmitted_, {})) stranger->close();
  }

  void listen_to(int rank) {
    connections_[rank]->receive(kAnySize, [this, rank](const std::optional<Message>& message) {
      if (!message) return mark_failed(rank, State::died);
      if (!finished_) handle(rank, *message);
      listen_to(rank);
    });
  }

  void handle(int rank, const Message& message) {
    RankStatus& status = ranks_[rank];
    status.last_heard = clock_.now();
    if (message.kind == Kind::exchange) {
      add_to_exchange(rank, message);
    } else if (message.kind == Kind::heartbeat) {
      if (message.number(0) != 0) status.last_progress = status.last_heard;
      status.waiting = message.number(1) != 0;
      status.activity = message.field(2);
      if (rank == 0) release_waiters(message.number(3));
    } else if (message.kind == Kind::wait_for_step) {
      step_waiters_.emplace(message.number(0), rank);
      connections_[0]->send({Kind::request_heartbeats});
    } else if (message.kind == Kind::failure) {
      status.status = static_cast<int>(message.number(0));
      status.message = message.field(1);
      mark_failed(rank, message.number(2) != 0 ? State::lost_peer : State::failed);
    } else if (message.kind == Kind::abort) {
      end({static_cast<int>(message.number(0)), message.field(1)});
    }
  }

  void add_to_exchange(int rank, const Message& message) {
    if (arrivals_ == 0) {
      purpose_ = message.field(1);
      first_to_arrive_ = rank;
    } else if (message.field(1) != purpose_) {
      fail(
          "the ranks are out of step: rank {} is at {}, and rank {} at {}; give all the same flags",
          first_to_arrive_, purpose_, rank, message.field(1));
    }
    parts_[rank] = message.field(0);
    if (++arrivals_ < ranks_.size()) return;
    arrivals_ = 0;
    finished_ = purpose_ == kLastExchange;
    broadcast({Kind::reply, parts_});
  }

  void release_waiters(int64_t step) {
    while (!step_waiters_.empty() && step_waiters_.begin()->first <= step) {
      connections_[step_waiters_.extract(step_waiters_.begin()).mapped()]->send({Kind::reply});
    }
  }

  void mark_failed(int rank, State state) {
    if (finished_ || ranks_[rank].state != State::running) return;
    ranks_[rank].state = state;
    ranks_[rank].failed_at = clock_.now();
    if (std::exchange(failing_, true)) return;
    broadcast({Kind::request_heartbeats});
    io_.stop();
  }

  void broadcast(const Message& message) {
    const Connection::Frame frame = Connection::frame(message);
    for (const auto& [rank, connection] : connections_) connection->send(frame);
  }

  void end(const JobFailure& failure) {
    if (!std::exchange(finished_, true)) failure_ = failure;
    io_.stop();
  }

  // The user hears first, because a launcher may kill this process as soon as another has ended.
  [[noreturn]] void abort_ranks() {
    print_error(failure_->message);
    for (const auto& [rank, connection] : connections_) {
      if (rank != 0)
        connection->send({Kind::abort, {std::to_string(failure_->status), failure_->message}});
    }
    io_.restart();
    io_.poll();
    exit_now(failure_->status);
  }

  Timeouts timeouts_;
  SuspendAwareClock clock_;
  asio::io_context io_;
  tcp::acceptor acceptor_;
  CoordinatorAddress address_;
  std::set<std::shared_ptr<Connection>> unadmitted_;
  std::map<int, std::shared_ptr<Connection>> connections_;  ///< By rank.
  std::vector<RankStatus> ranks_;
  /// The exchange that is under way.
  std::vector<std::string> parts_;
  std::string purpose_;
  int first_to_arrive_ = 0;
  size_t arrivals_ = 0;
  /// Ranks, by the step that they wait for rank 0 to reach.
  std::multimap<int64_t, int> step_waiters_;
  bool failing_ = false, finished_ = false;
  std::optional<JobFailure> failure_;
};

}  // namespace

Coordinator start_coordinator(const std::string& ip, int size, Timeouts timeouts) {
  try {
    const auto server = std::make_shared<Server>(ip, size, timeouts);
    return {server->address(), std::jthread([server] { server->run(); })};
  } catch (const std::system_error& error) {
    fail("cannot listen at {}: {}", ip, error.code().message());
  }
}

}  // namespace meshc::runtime
