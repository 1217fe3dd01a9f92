#include "runtime/launch/lifeline.h"

#include <pthread.h>

#include <utility>

#include "runtime/base/computing.h"
#include "runtime/base/messages.h"
#include "runtime/launch/ending.h"

namespace meshc::runtime {

using enum Message::Kind;

Lifeline::Lifeline(const Invitation& invitation, int rank, int size)
    : rank_(rank), line_(start_connecting(invitation.endpoint)) {
  poller_.watch(line_.socket());
  await_greeting(invitation);
  line_.trust();
  line_.send(
      {hello, {invitation.password, std::to_string(rank), std::to_string(size), host_name()}});
  pthread_getcpuclockid(pthread_self(), &watched_clock_);
  thread_ = std::jthread([this] { watch(); });
}

void Lifeline::await_greeting(const Invitation& invitation) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (line_.is_open() && std::chrono::steady_clock::now() < deadline) {
    poller_.wait(Milliseconds(100));
    for (const Message& message : line_.advance()) {
      if (message.kind != greeting || message.field(0) != invitation.greeting) continue;
      timing_ = {Milliseconds(message.number(1))};
      referee_host_ = message.field(2);
      return;
    }
  }
  fail("it does not answer at {} port {}", invitation.endpoint.address, invitation.endpoint.port);
}

std::vector<std::string> Lifeline::exchange(std::string_view purpose, std::string_view own_text) {
  begin_wait(purpose);
  std::unique_lock lock(mutex_);
  in_last_exchange_ = purpose == kLastExchange;
  line_.send({text, {std::string(own_text), std::string(purpose)}});
  answered_.wait(lock, [&] { return texts_.has_value(); });
  std::vector<std::string> all = *std::exchange(texts_, std::nullopt);
  lock.unlock();
  end_wait();
  return all;
}

void Lifeline::begin_wait(std::string_view what) {
  const std::scoped_lock lock(mutex_);
  activity_ = what;
  waiting_ = true;
}

void Lifeline::end_wait() {
  report_progress();
  const std::scoped_lock lock(mutex_);
  waiting_ = false;
}

void Lifeline::report(Message::Kind kind, int status, const std::string& message) {
  std::unique_lock lock(mutex_);
  send_beat();
  line_.send({kind, {std::to_string(status), message}});
  for (;;) answered_.wait(lock);
}

void Lifeline::watch() {
  WakingClock clock(timing_.tick());
  Milliseconds heard{}, next_beat{};
  std::unique_lock lock(mutex_);
  for (;;) {
    const Milliseconds now = clock.now();
    for (Message& message : line_.advance()) {
      heard = now;
      take(std::move(message));
      if (finished_) return;
    }
    if (!line_.is_open()) give_up("died");
    if (now - heard > timing_.patience()) {
      give_up(fmt::format("stopped responding {}", timing_.remark()));
    }
    if (now >= next_beat || hurried_) {
      send_beat();
      next_beat = now + (hurried_ ? timing_.grace() / 8 : timing_.tick());
    }
    lock.unlock();
    poller_.wait(next_beat - now);
    lock.lock();
  }
}

void Lifeline::take(Message message) {
  if (message.kind == texts) {
    texts_ = std::move(message.fields);
    finished_ = in_last_exchange_;
    answered_.notify_one();
  } else if (message.kind == hurry) {
    hurried_ = true;
  } else if (message.kind == refusal) {
    print_error(message.field(0));
    end_process(kFault);
  } else if (message.kind == end) {
    print_error(message.field(1));
    end_process(static_cast<int>(message.number(0)));
  }
}

// A long step uses the processor, and a rank that is blocked, or merely polls, hardly does.
void Lifeline::send_beat() {
  constexpr double kLeastLoad = 0.02;
  timespec time{};
  clock_gettime(watched_clock_, &time);
  const double seconds = static_cast<double>(time.tv_sec) + (time.tv_nsec * 1e-9);
  const std::chrono::duration<double> used(seconds - std::exchange(cpu_seconds_, seconds));
  const uint64_t edges = Computing::edges();
  const bool has_moved_on = std::exchange(computing_edges_, edges) != edges;
  const bool computes = edges % 2 == 1 && !waiting_ && used > timing_.tick() * kLeastLoad;
  const bool advanced = advanced_.exchange(false) || has_moved_on || computes;
  line_.send({beat, {advanced ? "1" : "0", waiting_ ? "1" : "0", activity_}});
}

// It lingers, lest its exit make the launcher kill others before they have spoken.
void Lifeline::give_up(const std::string& deed) {
  const std::string message = fmt::format("rank 0 on {} {}; rank {} was {} {}", referee_host_, deed,
                                          rank_, waiting_ ? "waiting in" : "past", activity_);
  print_error(message);
  std::this_thread::sleep_for(timing_.grace());
  line_.send({end, {std::to_string(kFault), message}});
  end_process(kFault);
}

}  // namespace meshc::runtime
