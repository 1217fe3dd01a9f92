#include "runtime/collectives/point_to_point.h"

#include <algorithm>
#include <cstddef>

#include "runtime/base/error.h"
#include "runtime/collectives/barrier.h"

namespace meshc::runtime {

void PointToPoint::send(int source, int target, const void* data) {
  using enum PendingSend::State;
  std::unique_lock lock(mutex_);
  PendingSend& pending = pending_[source];
  pending = {.state = open, .target = target, .data = data};
  changed_.notify_all();
  changed_.wait(lock, [&] { return pending.state == none || (aborted_ && pending.state == open); });
  if (pending.state == open) throw Error(kPeerFailed);
}

void PointToPoint::receive(int source, int target, void* data, int64_t bytes) {
  using enum PendingSend::State;
  std::unique_lock lock(mutex_);
  PendingSend& pending = pending_[source];
  changed_.wait(lock,
                [&] { return aborted_ || (pending.state == open && pending.target == target); });
  if (aborted_) throw Error(kPeerFailed);
  pending.state = copying;
  lock.unlock();
  std::copy_n(static_cast<const std::byte*>(pending.data), bytes, static_cast<std::byte*>(data));
  lock.lock();
  pending.state = none;
  changed_.notify_all();
}

void PointToPoint::abort() {
  const std::scoped_lock lock(mutex_);
  aborted_ = true;
  changed_.notify_all();
}

}  // namespace meshc::runtime
