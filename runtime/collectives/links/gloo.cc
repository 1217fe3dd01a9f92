#include "runtime/collectives/links/gloo.h"

#ifdef MESHC_WITH_GLOO
#include <gloo/config.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <vector>

#include "runtime/base/messages.h"
#include "runtime/base/pack.h"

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

class GlooLink final : public Link {
 public:
  GlooLink(World& world, const std::string& address, const std::set<int>& peers) {
    transport::tcp::attr attributes;
    attributes.hostname = address;
    context_ =
        transport::tcp::CreateDevice(attributes)->createContext(world.process(), world.processes());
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
  }

  void send(int rank, const std::byte* data, int64_t bytes) override {
    sending_.push_back(context_->createUnboundBuffer(const_cast<std::byte*>(data), bytes));
    guarded([&] { sending_.back()->send(rank, 0); });
  }
  void receive(int rank, std::byte* data, int64_t bytes) override {
    receiving_.push_back(context_->createUnboundBuffer(data, bytes));
    guarded([&] { receiving_.back()->recv(rank, 0); });
  }
  void complete(const std::atomic<bool>& /*urgent*/) override {
    guarded([&] {
      for (const auto& buffer : receiving_) buffer->waitRecv();
      for (const auto& buffer : sending_) buffer->waitSend();
    });
    receiving_.clear();
    sending_.clear();
  }

 private:
  std::shared_ptr<transport::Context> context_;
  std::vector<std::unique_ptr<transport::UnboundBuffer>> sending_, receiving_;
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
