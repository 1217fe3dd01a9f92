#include "runtime/launch/heartbeat_client.h"

#include <pthread.h>

#include <utility>

#include "runtime/base/computing.h"
#include "runtime/base/messages.h"
#include "runtime/launch/connection.h"
#include "runtime/launch/exit.h"
#include "runtime/launch/network.h"

namespace meshc::runtime {

using Kind = Message::Kind;

struct HeartbeatClient::Network {
  /// `io.stop()` cuts it short, and so does having nothing left to wait for.
  void run_for(Milliseconds time) {
    io.restart();
    io.run_for(time);
  }

  asio::io_context io;
  std::shared_ptr<Connection> connection;
};

HeartbeatClient::HeartbeatClient(const CoordinatorAddress& coordinator, int rank, int size)
    : rank_(rank), network_(std::make_unique<Network>()) {
  const Message greeting = receive_greeting(coordinator);
  timeouts_ = {Milliseconds(greeting.number(1))};
  coordinator_host_ = greeting.field(2);
  network_->connection->send(
      {Kind::hello,
       {coordinator.client_token, std::to_string(rank), std::to_string(size), host_name()}});
  pthread_getcpuclockid(pthread_self(), &watched_clock_);
  thread_ = std::jthread([this] { run(); });
}

HeartbeatClient::~HeartbeatClient() = default;

Message HeartbeatClient::receive_greeting(const CoordinatorAddress& coordinator) {
  std::error_code invalid;
  const asio::ip::address ip = asio::ip::make_address(coordinator.ip, invalid);
  if (invalid) fail("cannot connect to {}: it is not an address", coordinator.ip);
  asio::ip::tcp::socket socket(network_->io);
  std::optional<Message> greeting;
  socket.async_connect({ip, coordinator.port}, [&](std::error_code error) {
    if (error == asio::error::connection_refused) return;
    if (error) fail("cannot connect to {}: {}", coordinator.ip, error.message());
    local_address_ = socket.local_endpoint().address().to_string();
    network_->connection = std::make_shared<Connection>(std::move(socket));
    network_->connection->receive(
        kMostHandshakeBytes, [&](std::optional<Message> first) { greeting = std::move(first); });
  });
  network_->run_for(std::chrono::seconds(3));
  if (!greeting || greeting->kind != Kind::greeting ||
      greeting->field(0) != coordinator.server_token) {
    fail("it does not answer at {} port {}", coordinator.ip, coordinator.port);
  }
  return *greeting;
}

std::vector<std::string> HeartbeatClient::exchange(std::string_view purpose,
                                                   std::string_view text) {
  in_last_exchange_ = purpose == kLastExchange;
  return request(purpose, {Kind::exchange, {std::string(text), std::string(purpose)}});
}

void HeartbeatClient::wait_for_step(int64_t step) {
  request(fmt::format("the start of step {}", step), {Kind::wait_for_step, {std::to_string(step)}});
}

std::vector<std::string> HeartbeatClient::request(std::string_view purpose,
                                                  const Message& message) {
  begin_wait(purpose);
  asio::post(network_->io,
             [this, frame = Connection::frame(message)] { network_->connection->send(frame); });
  std::unique_lock lock(mutex_);
  replied_.wait(lock, [&] { return reply_.has_value(); });
  std::vector<std::string> reply = *std::exchange(reply_, std::nullopt);
  lock.unlock();
  end_wait();
  return reply;
}

void HeartbeatClient::begin_wait(std::string_view what) {
  const std::scoped_lock lock(mutex_);
  activity_ = what;
  waiting_ = true;
}

void HeartbeatClient::end_wait() {
  report_progress();
  const std::scoped_lock lock(mutex_);
  waiting_ = false;
}

void HeartbeatClient::report_failure(int status, const std::string& message, bool lost_peer) {
  asio::post(network_->io, [&] {
    send_heartbeat();
    network_->connection->send(
        {Kind::failure, {std::to_string(status), message, lost_peer ? "1" : "0"}});
  });
  std::unique_lock lock(mutex_);
  for (;;) replied_.wait(lock);
}

void HeartbeatClient::run() {
  clock_.emplace(timeouts_.heartbeat_interval());
  listen();
  while (!finished_) {
    // It wakes right at the limit, so that all ranks speak before a launcher kills them.
    const Milliseconds left = last_heard_ + timeouts_.stall_limit() - clock_->now();
    if (left.count() <= 0) give_up("stopped responding " + timeouts_.describe());
    send_heartbeat();
    network_->run_for(
        std::min(left, urgent_ ? timeouts_.grace_period() / 8 : timeouts_.heartbeat_interval()));
  }
}

void HeartbeatClient::listen() {
  network_->connection->receive(kAnySize, [this](std::optional<Message> message) {
    if (!message) give_up("died");
    last_heard_ = clock_->now();
    handle(std::move(*message));
    finished_ ? network_->connection->close() : listen();
  });
}

void HeartbeatClient::handle(Message message) {
  if (message.kind == Kind::reply) {
    finished_ = in_last_exchange_;
    const std::scoped_lock lock(mutex_);
    reply_ = std::move(message.fields);
    replied_.notify_one();
  } else if (message.kind == Kind::request_heartbeats) {
    urgent_ = true;
    network_->io.stop();
  } else if (message.kind == Kind::rejection) {
    print_error(message.field(0));
    exit_now(kExitFailure);
  } else if (message.kind == Kind::abort) {
    print_error(message.field(1));
    exit_now(static_cast<int>(message.number(0)));
  }
}

// A long step uses the processor, and a rank that is blocked, or merely polls, hardly does.
void HeartbeatClient::send_heartbeat() {
  constexpr double kLeastLoad = 0.02;
  timespec time{};
  clock_gettime(watched_clock_, &time);
  const double seconds = static_cast<double>(time.tv_sec) + (time.tv_nsec * 1e-9);
  const std::chrono::duration<double> used(seconds - std::exchange(cpu_seconds_, seconds));
  const uint64_t edges = Computing::edges();
  const bool has_moved_on = std::exchange(computing_edges_, edges) != edges;
  const std::scoped_lock lock(mutex_);
  const bool computes =
      edges % 2 == 1 && !waiting_ && used > timeouts_.heartbeat_interval() * kLeastLoad;
  const bool progressed = progressed_.exchange(false) || has_moved_on || computes;
  network_->connection->send(
      {Kind::heartbeat,
       {progressed ? "1" : "0", waiting_ ? "1" : "0", activity_, std::to_string(step_)}});
}

void HeartbeatClient::give_up(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  const std::string message =
      fmt::format("rank 0 on {} {}; rank {} was {} {}", coordinator_host_, problem, rank_,
                  waiting_ ? "waiting in" : "past", activity_);
  print_error(message);
  network_->connection->send({Kind::abort, {std::to_string(kExitFailure), message}});
  exit_now(kExitFailure);
}

}  // namespace meshc::runtime
