#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/elements.h"
#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Scores exist only as tiles of this size, which stay in cache with their keys and values.
inline constexpr int64_t kKeyTile = 64, kQueryTile = 96;

/// One thread's packed operands and running sums. Every buffer starts on a cache line, and has room
/// for its sides to be padded to whole blocks of any instruction set.
class AttentionScratch {
 public:
  /// Large enough for any of `shapes`.
  AttentionScratch(std::span<const Attention> shapes, int64_t unrounded_floats);
  AttentionScratch(AttentionScratch&&) = default;

  float *k_transposed, *v_transposed;          ///< Depth x kKeyTile.
  float *k, *v, *d_k, *d_v;                    ///< kKeyTile x depth.
  float *p, *d_s, *weights;                    ///< kQueryTile x kKeyTile; the last, packed.
  float *q, *out, *d_q;                        ///< Queries x depth. `out` may hold `d_out`.
  float *q_pairs, *d_out_words, *d_out_pairs;  ///< The same in bf16.
  float *largest, *delta;                      ///< A number per query.
  float* totals;                               ///< A vector of partial sums per query.
  float* unrounded;                            ///< Gradients that several entries add to.

 private:
  struct alignas(kLineBytes) Line {
    float values[kLineFloats];
  };

  float* allocate(int64_t floats);

  std::vector<std::vector<Line>> buffers_;
};

}  // namespace meshc::kernels::cpu
