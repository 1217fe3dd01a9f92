// A sequence of random numbers that depends on its key alone.
#pragma once

#include <cstdint>

#include "kernels/random.h"

namespace meshc::runtime {

class RandomStream {
 public:
  explicit RandomStream(uint64_t key) : key_(key) {}

  uint64_t bits() { return kernels::random_stream(key_, drawn_++); }
  /// From 0 to below `end`.
  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(end)); }
  /// Asked for each candidate in turn, picks exactly `wanted` of them, all subsets alike.
  bool picks(int64_t& wanted, int64_t& candidates) {
    const bool is_picked = below(candidates--) < wanted;
    if (is_picked) --wanted;
    return is_picked;
  }

 private:
  uint64_t key_;
  uint64_t drawn_ = 0;
};

}  // namespace meshc::runtime
