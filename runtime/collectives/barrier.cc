#include "runtime/collectives/barrier.h"

#include "kernels/pause.h"
#include "runtime/base/error.h"

namespace meshc::runtime {
namespace {

void throw_if(uint32_t aborted) {
  if (aborted != 0) throw Error(kPeerFailed);
}

}  // namespace

void Barrier::wait(uint32_t abort_mask) {
  uint32_t arrival = state_.load();
  bool last = false;
  do {
    throw_if(arrival & abort_mask);
    last = (arrival & kArrivals) + 1 == members_;
  } while (
      !state_.compare_exchange_weak(arrival, last ? (arrival ^ kPhase) & ~kArrivals : arrival + 1));
  if (last) {
    state_.notify_all();
    return;
  }
  int spins = may_spin_ ? kernels::kSpins : 0;
  for (uint32_t now = state_.load(); ((now ^ arrival) & kPhase) == 0; now = state_.load()) {
    throw_if(now & abort_mask);
    if (spins > 0) {
      --spins;
      kernels::pause();
    } else {
      state_.wait(now);
    }
  }
}

void Barrier::abort() {
  state_.fetch_or(kAborted);
  state_.notify_all();
}

}  // namespace meshc::runtime
