// Which of a warp's scores dropout keeps. The answer is `random_uniform(...) >= dropout`, as
// kernels/shapes.h has it, but the hash outweighs the products, so each instruction of it counts.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/random.h"

namespace meshc::kernels::cuda {

class DropoutMask {
 public:
  DropoutMask() = default;
  __device__ DropoutMask(uint64_t stream, float dropout, int key_start)
      : folded_low_(fold_halves(static_cast<uint32_t>(stream))),
        high_(static_cast<uint32_t>(stream >> 32)),
        threshold_(static_cast<uint32_t>(ceilf(dropout * 0x1p24F)) << 8),
        key_start_(key_start) {}

  /// Calls `visit(r, c, query, kept)` for this lane's entries of a ScoreTile. `random_rows` starts
  /// at the query `first`.
  template <class Scores, class Visit>
  __device__ __forceinline__ void for_each(Scores tile, const int64_t* random_rows, int first,
                                           Visit visit) const {
    using Values = typename Scores::Values;
    const auto index = [&](int i, int j) -> uint64_t {
      return random_rows[i - first] + key_start_ + j;
    };
    if constexpr (!Scores::kRowsAreKeys) {
      // Along a row, the indices nearly always differ in their lowest 16 bits alone.
      constexpr uint32_t kLastStart = 0xffff - Values::column_offset(Values::kLaneColumns - 1);
      uint64_t starts[Values::kLaneRows];
      bool carries = false;
      unrolled<Values::kLaneRows>([&](int r) {
        starts[r] = index(tile.query + Values::row(r), tile.key + Values::column(0));
        carries |= static_cast<uint16_t>(starts[r]) > kLastStart;
      });
      if (!carries) {
        return tile.for_each([&](int r, int c, int i, int /*j*/) {
          visit(r, c, i, keeps(starts[r], Values::column_offset(c)));
        });
      }
    }
    tile.for_each([&](int r, int c, int i, int j) { visit(r, c, i, keeps(index(i, j), 0)); });
  }

 private:
  /// For the index `start + offset`, where the sum does not carry out of the lowest 16 bits.
  __device__ bool keeps(uint64_t start, uint32_t offset) const {
    const auto low = static_cast<uint32_t>(start);
    const auto high = static_cast<uint32_t>(start >> 32);
    const uint32_t first = fold_halves(mix_bits((low + offset) ^ ((low >> 16) ^ folded_low_)));
    const uint32_t second = mix_bits(fold_halves(first + (high ^ high_)));
    // The last fold changes only the lower half, which decides only if the upper half is the
    // threshold's.
    return (second ^ (threshold_ >> 16)) >= threshold_;
  }

  /// Of the stream. Folding distributes over xor, so the stream's share of it is done once.
  uint32_t folded_low_ = 0, high_ = 0;
  uint32_t threshold_ = 0;
  int key_start_ = 0;
};

}  // namespace meshc::kernels::cuda
