#include "runtime/collectives/handover.h"

#include <algorithm>
#include <cstddef>

#include "runtime/base/error.h"
#include "runtime/collectives/barrier.h"

namespace meshc::runtime {

void Handover::give(int source, int target, const void* data) {
  using enum Offer::State;
  std::unique_lock lock(mutex_);
  Offer& offer = offers_[source];
  offer = {.state = open, .target = target, .data = data};
  changed_.notify_all();
  changed_.wait(lock, [&] { return offer.state == none || (aborted_ && offer.state == open); });
  if (offer.state == open) throw Error(kPeerFailed);
}

void Handover::take(int source, int target, void* data, int64_t bytes) {
  using enum Offer::State;
  std::unique_lock lock(mutex_);
  Offer& offer = offers_[source];
  changed_.wait(lock, [&] { return aborted_ || (offer.state == open && offer.target == target); });
  if (aborted_) throw Error(kPeerFailed);
  offer.state = copying;
  lock.unlock();
  std::copy_n(static_cast<const std::byte*>(offer.data), bytes, static_cast<std::byte*>(data));
  lock.lock();
  offer.state = none;
  changed_.notify_all();
}

void Handover::abort() {
  const std::scoped_lock lock(mutex_);
  aborted_ = true;
  changed_.notify_all();
}

}  // namespace meshc::runtime
