#include "kernels/cpu/attention_scratch.h"

#include <algorithm>

namespace meshc::kernels::cpu {

AttentionScratch::AttentionScratch(std::span<const Attention> shapes, int64_t unrounded_floats) {
  constexpr int64_t kLargestBlock = 32;
  int64_t queries = 1, depth = 1;
  bool has_bf16 = false;
  for (const Attention& shape : shapes) {
    queries = std::max(queries, shape.queries);
    depth = std::max({depth, shape.depth, shape.value_depth});
    has_bf16 |= shape.precision == Precision::bf16;
  }
  // A strip may start at any query.
  queries = round_up(queries, kLargestBlock) + kLargestBlock;
  depth = round_up(depth, kLargestBlock);
  const auto allocate_each = [&](std::initializer_list<float**> buffers, int64_t floats) {
    for (float** buffer : buffers) *buffer = allocate(floats);
  };
  allocate_each({&k_transposed, &v_transposed, &k, &v, &d_k, &d_v}, kKeyTile * depth);
  allocate_each({&p, &d_s, &weights}, kQueryTile * kKeyTile);
  allocate_each({&q, &out, &d_q}, queries * depth);
  allocate_each({&q_pairs, &d_out_words, &d_out_pairs}, has_bf16 ? queries * depth / 2 : 0);
  allocate_each({&largest, &delta}, queries);
  totals = allocate(queries * kLineFloats);
  unrounded = allocate(unrounded_floats);
}

float* AttentionScratch::allocate(int64_t floats) {
  return buffers_.emplace_back(std::max<int64_t>(1, parts_of(floats, kLineFloats))).front().values;
}

}  // namespace meshc::kernels::cpu
