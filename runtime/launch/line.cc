#include "runtime/launch/line.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "runtime/base/pack.h"

namespace meshc::runtime {

Line::Frame Line::frame(const Message& message) {
  return std::make_shared<const std::string>(
      pack({static_cast<char>(message.kind) + pack(message.fields)}));
}

Line::Line(int socket) : socket_(socket, "open", "a connection between ranks") {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void Line::send(Frame frame) {
  outgoing_.push_back(std::move(frame));
  flush();
}

// A failure is left for reading to find, after the peer's last words.
void Line::flush() {
  while (!outgoing_.empty()) {
    const std::string& bytes = *outgoing_.front();
    const ssize_t sent = ::send(socket(), bytes.data() + sent_, bytes.size() - sent_, MSG_NOSIGNAL);
    if (sent < 0) return;
    sent_ += sent;
    if (sent_ < bytes.size()) continue;
    outgoing_.pop_front();
    sent_ = 0;
  }
}

std::vector<Message> Line::advance() {
  constexpr size_t kMostFromStranger = 1 << 16;
  flush();
  std::array<char, 1 << 14> buffer;
  while (open_) {
    const ssize_t size = recv(socket(), buffer.data(), buffer.size(), 0);
    if (size < 0 && errno == EAGAIN) break;
    if (size > 0) incoming_.append(buffer.data(), size);
    open_ = size > 0 && (trusted_ || incoming_.size() <= kMostFromStranger);
  }
  std::vector<Message> messages;
  size_t taken = 0;
  for (const std::string& body : unpack(incoming_)) {
    taken += sizeof(uint64_t) + body.size();
    if (body.empty()) continue;
    messages.push_back({.kind = static_cast<Message::Kind>(body[0]),
                        .fields = unpack(std::string_view(body).substr(1))});
  }
  incoming_.erase(0, taken);
  return messages;
}

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC), "watch", "the other ranks") {}

void Poller::watch(int socket) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.fd = socket}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) {
    fail_on_file("watch", "the other ranks");
  }
}

std::vector<int> Poller::wait(std::chrono::milliseconds longest) {
  std::array<epoll_event, 256> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(longest.count()));
  std::vector<int> sockets(std::max(count, 0));
  for (int i = 0; i < count; ++i) sockets[i] = events[i].data.fd;
  return sockets;
}

}  // namespace meshc::runtime
