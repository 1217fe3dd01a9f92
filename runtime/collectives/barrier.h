// A reusable barrier for the threads of one process that, unlike std::barrier, can be aborted.
#pragma once

#include <atomic>
#include <cstdint>

namespace meshc::runtime {

inline constexpr const char* kPeerFailed = "another device has failed";

class Barrier {
 public:
  Barrier(int members, bool may_spin) : members_(members), may_spin_(may_spin) {}

  /// Either all members pass, or none does and each throws `Error`.
  void wait_unless_aborted() { wait(kAborted); }
  /// For a round that every member is certain to reach.
  void wait() { wait(0); }
  void abort();

 private:
  // One word holds all three, so that an abort falls wholly before or after the last arrival.
  static constexpr uint32_t kAborted = 1U << 31;
  static constexpr uint32_t kPhase = 1U << 30;
  static constexpr uint32_t kArrivals = kPhase - 1;

  void wait(uint32_t abort_mask);

  uint32_t members_;
  bool may_spin_;
  alignas(64) std::atomic<uint32_t> state_ = 0;
};

}  // namespace meshc::runtime
