// Messages over TCP that never block, so that a stalled peer stalls nobody else. Asio is slow to
// compile, so no other header includes this one.
#pragma once

#include <fcntl.h>

// ThreadSanitizer refuses Asio's fences, and the mutex of its queue orders the handlers anyway.
#define ASIO_DISABLE_FENCED_BLOCK
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/base/pack.h"
#include "runtime/launch/message.h"

namespace meshc::runtime {

/// The longest message from a peer that has yet to show its token, and from one that has.
inline constexpr uint64_t kMostHandshakeBytes = 1 << 16, kAnySize = UINT64_MAX;

/// For the thread that runs its `io_context`.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// One copy serves any number of connections.
  using Frame = std::shared_ptr<const std::string>;
  static Frame frame(const Message& message) {
    return std::make_shared<const std::string>(
        pack({static_cast<char>(message.kind) + pack(message.fields)}));
  }

  explicit Connection(asio::ip::tcp::socket socket) : socket_(std::move(socket)) {
    socket_.set_option(asio::ip::tcp::no_delay(true));
    // A child process that held it open would hide this one's death.
    fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
  }

  void send(const Message& message) { send(frame(message)); }
  void send(Frame frame) {
    outgoing_.push_back(std::move(frame));
    if (outgoing_.size() == 1) write_next();
  }

  /// Gives `receiver` the next message; nothing if it is too long, or the connection has ended.
  void receive(uint64_t most_bytes, const std::function<void(std::optional<Message>)>& receiver) {
    const auto on_body = [this, self = shared_from_this(), receiver](std::error_code error,
                                                                     size_t) {
      if (error) return receiver(std::nullopt);
      receiver(
          Message{static_cast<Message::Kind>(body_[0]), unpack(std::string_view(body_).substr(1))});
    };
    asio::async_read(socket_, asio::buffer(&size_, sizeof size_),
                     [=, this](std::error_code error, size_t) {
                       if (error || size_ == 0 || size_ > most_bytes) return receiver(std::nullopt);
                       body_.resize(size_);
                       asio::async_read(socket_, asio::buffer(body_), on_body);
                     });
  }

  void close() { socket_.close(); }

 private:
  // A failure is left for `receive` to find, after the peer's last messages.
  void write_next() {
    asio::async_write(socket_, asio::buffer(*outgoing_.front()),
                      [this, self = shared_from_this()](std::error_code, size_t) {
                        outgoing_.pop_front();
                        if (!outgoing_.empty()) write_next();
                      });
  }

  asio::ip::tcp::socket socket_;
  std::deque<Frame> outgoing_;
  uint64_t size_ = 0;
  std::string body_;
};

}  // namespace meshc::runtime
