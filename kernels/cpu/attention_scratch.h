#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::kernels::cpu {

/// Scores exist only as tiles of this size, which stay in cache with their keys and values.
inline constexpr int64_t kKeyTile = 64, kQueryTile = 96;

/// One thread's packed operands and running sums. Every buffer starts on a cache line, and has room
/// for its rows to be padded to whole vectors.
class AttentionScratch {
 public:
  /// Large enough for any of `shapes`.
  explicit AttentionScratch(std::span<const Attention> shapes);
  AttentionScratch(AttentionScratch&&) = default;

  float *k_transposed, *v_transposed;  ///< Depth x kKeyTile.
  float *k, *v, *d_k, *d_v;            ///< kKeyTile x depth.
  float *p, *d_s;                      ///< kQueryTile x kKeyTile.
  float *q, *out, *d_q;                ///< Queries x depth. Going backward, `out` holds `d_out`.
  float* largest;                      ///< A score per query.
  float* totals;                       ///< A vector of partial sums per query.

 private:
  static constexpr int64_t kLineFloats = 16;
  struct alignas(kLineFloats * sizeof(float)) Line {
    float values[kLineFloats];
  };

  float* allocate(int64_t rows, int64_t columns);

  std::vector<std::vector<Line>> buffers_;
};

}  // namespace meshc::kernels::cpu
