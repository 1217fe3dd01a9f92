// A random permutation that takes no memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "kernels/random.h"

namespace meshc::runtime {

/// The image of `index` under the permutation of [0, size) that `key` picks. A Feistel network
/// permutes a power of four that covers the range, and is applied until it lands within the range.
inline int64_t permuted(int64_t index, int64_t size, uint64_t key) {
  constexpr int kRounds = 6;
  // Narrower networks favour some permutations.
  constexpr int kLeastHalfBits = 4;
  const auto last = static_cast<uint64_t>(size - 1);
  const int half_bits = std::max(kLeastHalfBits, static_cast<int>(std::bit_width(last) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  auto image = static_cast<uint64_t>(index);
  do {
    uint64_t left = image >> half_bits;
    uint64_t right = image & mask;
    for (int round = 0; round < kRounds; ++round) {
      left ^= kernels::random_stream(key, right * kRounds + round) & mask;
      std::swap(left, right);
    }
    image = left << half_bits | right;
  } while (image > last);
  return static_cast<int64_t>(image);
}

}  // namespace meshc::runtime
