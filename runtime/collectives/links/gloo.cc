#include "runtime/collectives/links/gloo.h"

#ifdef MESHC_WITH_GLOO
#include <gloo/config.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/tcp/loop.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/files/descriptor.h"
#include "runtime/base/messages.h"
#include "runtime/base/pack.h"
#include "runtime/collectives/time_slice.h"

namespace meshc::runtime {
namespace {

namespace transport = gloo::transport;

/// The world ends a job that is stuck, and unlike Gloo it knows who is at fault.
constexpr std::chrono::hours kNoTimeout(24 * 20);

template <class Work>
void guarded(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    throw LostPeer(fmt::format("Gloo reports: {}", error.what()));
  }
}

/// Gloo's own thread starts the messages. It spins while any other is inside a connection, and if
/// it has taken that one's core, it does so for a whole time slice.
class GlooLink final : public Link, transport::tcp::Handler {
 public:
  GlooLink(World& world, const std::string& address, const std::set<int>& peers)
      : doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create", "an event") {
    transport::tcp::attr attributes;
    attributes.hostname = address;
    device_ =
        std::static_pointer_cast<transport::tcp::Device>(transport::tcp::CreateDevice(attributes));
    context_ = device_->createContext(world.process(), world.processes());
    context_->setTimeout(kNoTimeout);
    // Each peer's rank, followed by the address that is reserved for it.
    std::vector<std::string> offers;
    for (const int peer : peers) {
      const std::vector<char> bytes = context_->createPair(peer)->address().bytes();
      offers.push_back(std::to_string(peer));
      offers.emplace_back(bytes.begin(), bytes.end());
    }
    const std::vector<std::string> all = world.exchange("Gloo's start-up", pack(offers));
    world.begin_wait("Gloo's start-up");
    for (const int peer : peers) {
      const std::vector<std::string> theirs = unpack(all[peer]);
      const auto offer = std::ranges::find(theirs, std::to_string(world.process()));
      if (offer == theirs.end()) fail("rank {} runs another build; give all the same one", peer);
      guarded([&] { context_->getPair(peer)->connect({offer[1].begin(), offer[1].end()}); });
    }
    world.end_wait();
    device_->registerDescriptor(doorbell_.get(), EPOLLIN, this);
  }
  ~GlooLink() override { device_->unregisterDescriptor(doorbell_.get(), this); }

  void send(int rank, const std::byte* data, int64_t bytes) override {
    sending_.push_back({rank, context_->createUnboundBuffer(const_cast<std::byte*>(data), bytes)});
  }
  void receive(int rank, std::byte* data, int64_t bytes) override {
    receiving_.push_back({rank, context_->createUnboundBuffer(data, bytes)});
  }
  void complete(const std::atomic<bool>& /*urgent*/) override {
    guarded([&] {
      start_messages();
      for (const auto& [rank, buffer] : receiving_) buffer->waitRecv();
      for (const auto& [rank, buffer] : sending_) buffer->waitSend();
    });
    receiving_.clear();
    sending_.clear();
  }

 private:
  struct Message {
    int rank;
    std::unique_ptr<transport::UnboundBuffer> buffer;
  };

  void start_messages() {
    std::unique_lock lock(mutex_);
    starting_ = true;
    lock.unlock();
    eventfd_write(doorbell_.get(), 1);
    lock.lock();
    started_.wait(lock, [&] { return !starting_; });
    if (failure_) std::rethrow_exception(failure_);
  }

  /// On Gloo's thread.
  void handleEvents(int /*events*/) override {
    if (!std::exchange(has_short_slice_, true)) shorten_time_slice();
    eventfd_t rings = 0;
    if (eventfd_read(doorbell_.get(), &rings) != 0) return;
    std::unique_lock lock(mutex_);
    try {
      for (const auto& [rank, buffer] : receiving_) buffer->recv(rank, 0);
      for (const auto& [rank, buffer] : sending_) buffer->send(rank, 0);
    } catch (...) {
      failure_ = std::current_exception();
    }
    starting_ = false;
    lock.unlock();
    started_.notify_one();
  }

  Descriptor doorbell_;
  std::shared_ptr<transport::tcp::Device> device_;
  std::shared_ptr<transport::Context> context_;
  bool has_short_slice_ = false;

  std::mutex mutex_;  ///< Hands all below to Gloo's thread, and back.
  std::condition_variable started_;
  bool starting_ = false;
  std::exception_ptr failure_;
  std::vector<Message> sending_, receiving_;
};

}  // namespace

bool has_gloo() { return true; }

std::string gloo_version() {
  return fmt::format("Gloo {}.{}.{}", GLOO_VERSION_MAJOR, GLOO_VERSION_MINOR, GLOO_VERSION_PATCH);
}

std::unique_ptr<Link> gloo_link(World& world, const std::string& address,
                                const std::set<int>& peers) {
  return std::make_unique<GlooLink>(world, address, peers);
}

}  // namespace meshc::runtime
#else
#include <cstdlib>

namespace meshc::runtime {

bool has_gloo() { return false; }
std::string gloo_version() { return "Gloo left out"; }
std::unique_ptr<Link> gloo_link(World& /*world*/, const std::string& /*address*/,
                                const std::set<int>& /*peers*/) {
  std::abort();
}

}  // namespace meshc::runtime
#endif
