// Messages over TCP that never block, so that a stalled peer stalls nobody else.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/files/descriptor.h"
#include "runtime/launch/message.h"

namespace meshc::runtime {

class Line {
 public:
  /// A message as it travels. One copy serves any number of lines.
  using Frame = std::shared_ptr<const std::string>;
  static Frame frame(const Message& message);

  /// Takes a socket that does not block.
  explicit Line(int socket);

  void send(const Message& message) { send(frame(message)); }
  void send(Frame frame);
  /// Sends what was held back, and returns the messages that have arrived whole.
  std::vector<Message> advance();

  /// Lets the peer send more than a stranger may.
  void trust() { trusted_ = true; }
  bool is_open() const { return open_; }
  bool has_sent_all() const { return outgoing_.empty(); }
  int socket() const { return socket_.get(); }

 private:
  void flush();

  Descriptor socket_;
  bool open_ = true, trusted_ = false;
  std::string incoming_;
  std::deque<Frame> outgoing_;
  size_t sent_ = 0;  ///< Of the first outgoing frame.
};

/// Sleeps until sockets have news.
class Poller {
 public:
  Poller();
  void watch(int socket);
  /// The sockets that have more to read, or room to write again. Each is named once for each
  /// change.
  std::vector<int> wait(std::chrono::milliseconds longest);

 private:
  Descriptor epoll_;
};

}  // namespace meshc::runtime
