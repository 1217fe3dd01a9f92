#include "runtime/launch/referee.h"

#include <sys/socket.h>

#include <algorithm>
#include <random>
#include <utility>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using enum Message::Kind;
using State = Standing::State;

std::string random_word() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

Referee::Referee(const std::string& address, int size, Timing timing)
    : timing_(timing),
      clock_(timing.tick()),
      listener_(listen_at(address), "listen at", address),
      invitation_{.endpoint = local_endpoint(listener_.get()),
                  .greeting = random_word(),
                  .password = random_word()},
      ranks_(size),
      texts_(size) {
  ranks_[0].host = host_name();
  poller_.watch(listener_.get());
  thread_ = std::jthread([this] {
    try {
      serve();
    } catch (const std::exception& error) {
      end_job({kFault, error.what()});
    }
  });
}

void Referee::serve() {
  const auto has_sent_all = [](const auto& entry) { return entry.second.line.has_sent_all(); };
  Milliseconds next_pulse{};
  while (!finished_ || !std::ranges::all_of(callers_, has_sent_all)) {
    const Milliseconds tick = troubled_ ? kMoment / 4 : timing_.tick() / 2;
    for (const int socket : poller_.wait(tick)) {
      socket == listener_.get() ? accept_callers() : listen_to(socket);
    }
    const Milliseconds now = clock_.now();
    if (finished_) {
      if (now > next_pulse + timing_.patience()) return;
      continue;
    }
    if (now < next_pulse && !troubled_) continue;
    if (const std::optional<Verdict> verdict = judge(ranks_, now, timing_)) end_job(*verdict);
    if (now < next_pulse) continue;
    broadcast({pulse});
    next_pulse = now + timing_.tick() / 2;
  }
}

void Referee::accept_callers() {
  for (;;) {
    const int socket = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0 && errno == EMFILE) {
      fail("rank 0 needs an open file for each of {} ranks; raise `ulimit -n`", ranks_.size());
    }
    if (socket < 0 && errno == ECONNABORTED) continue;
    if (socket < 0) return;
    Line& line = callers_.try_emplace(socket, socket).first->second.line;
    poller_.watch(socket);
    line.send({greeting,
               {invitation_.greeting, std::to_string(timing_.timeout.count()), ranks_[0].host}});
  }
}

void Referee::listen_to(int socket) {
  const auto found = callers_.find(socket);
  if (found == callers_.end()) return;
  Caller& caller = found->second;
  for (const Message& message : caller.line.advance()) {
    caller.rank ? take(*caller.rank, message) : admit(caller, message);
  }
  if (caller.line.is_open()) return;
  if (caller.rank) note_trouble(*caller.rank, State::died);
  callers_.erase(found);
}

void Referee::admit(Caller& caller, const Message& hello) {
  if (hello.kind != Message::Kind::hello || hello.field(0) != invitation_.password) return;
  const int64_t rank = hello.number(1), size = hello.number(2);
  if (size != std::ssize(ranks_) || rank < 0 || rank >= size ||
      ranks_[rank].state != State::missing) {
    caller.line.send(
        {refusal,
         {fmt::format("rank {} of {} met another job, of {} ranks, that has no place for it; give "
                      "each rank its own number, and each job its own --rendezvous folder",
                      rank, size, ranks_.size())}});
    return;
  }
  caller.rank = rank;
  caller.line.trust();
  const Milliseconds now = clock_.now();
  ranks_[rank] = {.state = State::running, .host = hello.field(3), .heard = now, .advanced = now};
  if (std::ranges::count(ranks_, State::missing, &Standing::state) == 0) {
    shutdown(listener_.get(), SHUT_RDWR);
    std::erase_if(callers_, [](const auto& entry) { return !entry.second.rank; });
  }
}

void Referee::take(int rank, const Message& message) {
  Standing& standing = ranks_[rank];
  standing.heard = clock_.now();
  if (message.kind == text) {
    take_text(rank, message);
  } else if (message.kind == beat) {
    if (message.number(0) != 0) standing.advanced = standing.heard;
    standing.waiting = message.number(1) != 0;
    standing.activity = message.field(2);
  } else if (message.kind == failure || message.kind == lost_peer) {
    standing.status = static_cast<int>(message.number(0));
    standing.message = message.field(1);
    note_trouble(rank, message.kind == failure ? State::failed : State::lost_peer);
  } else if (message.kind == end) {
    end_job({static_cast<int>(message.number(0)), message.field(1)});
  }
}

void Referee::take_text(int rank, const Message& message) {
  if (arrivals_ == 0) {
    purpose_ = message.field(1);
    first_to_arrive_ = rank;
  } else if (message.field(1) != purpose_) {
    fail("the ranks are out of step: rank {} is at {}, and rank {} at {}; give all the same flags",
         first_to_arrive_, purpose_, rank, message.field(1));
  }
  texts_[rank] = message.field(0);
  if (++arrivals_ < ranks_.size()) return;
  arrivals_ = 0;
  finished_ = purpose_ == kLastExchange;
  broadcast({texts, texts_});
}

void Referee::note_trouble(int rank, State state) {
  if (finished_ || ranks_[rank].state != State::running) return;
  ranks_[rank].state = state;
  ranks_[rank].ended = clock_.now();
  if (!std::exchange(troubled_, true)) broadcast({hurry});
}

void Referee::broadcast(const Message& message) {
  const Line::Frame frame = Line::frame(message);
  for (auto& [socket, caller] : callers_) {
    if (caller.rank) caller.line.send(frame);
  }
}

// The user hears first, because a launcher may kill this process as soon as another has ended.
void Referee::end_job(const Verdict& verdict) {
  print_error(verdict.message);
  const Line::Frame frame = Line::frame({end, {std::to_string(verdict.status), verdict.message}});
  for (auto& [socket, caller] : callers_) {
    if (caller.rank.value_or(0) != 0) caller.line.send(frame);
  }
  end_process(verdict.status);
}

}  // namespace meshc::runtime
