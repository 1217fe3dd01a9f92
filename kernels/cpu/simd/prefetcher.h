#pragma once

#include <cstdint>

#include "kernels/cpu/product_block.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// Asks for some memory a little at a time, so that the requests never queue up.
class Prefetcher {
 public:
  Prefetcher(const Stretches& memory, int64_t turns)
      : left_(memory), lines_a_turn_(memory.runs * (memory.length / kLineBytes + 1) / turns + 1) {}

  void take_turn() {
    for (int64_t i = 0; i < lines_a_turn_ && left_.runs > 0 && left_.length > 0; ++i) {
      __builtin_prefetch(left_.data + done_, 0, 2);
      done_ += kLineBytes;
      if (done_ < left_.length) continue;
      done_ = 0;
      left_.data += left_.stride;
      --left_.runs;
    }
  }

 private:
  Stretches left_;
  int64_t lines_a_turn_, done_ = 0;
};

}  // namespace meshc::kernels::cpu::MESHC_SIMD
