#include "kernels/cpu/attention_scratch.h"

#include <algorithm>

namespace meshc::kernels::cpu {

AttentionScratch::AttentionScratch(std::span<const Attention> shapes) {
  int64_t queries = 1, depth = 1;
  for (const Attention& shape : shapes) {
    queries = std::max(queries, shape.queries);
    depth = std::max({depth, shape.depth, shape.value_depth});
  }
  for (float** buffer : {&k_transposed, &v_transposed}) *buffer = allocate(depth, kKeyTile);
  for (float** buffer : {&k, &v, &d_k, &d_v}) *buffer = allocate(kKeyTile, depth);
  for (float** buffer : {&p, &d_s}) *buffer = allocate(kQueryTile, kKeyTile);
  for (float** buffer : {&q, &out, &d_q}) *buffer = allocate(queries, depth);
  largest = allocate(1, queries);
  totals = allocate(queries, kLineFloats);
}

float* AttentionScratch::allocate(int64_t rows, int64_t columns) {
  const int64_t row_lines = (columns + kLineFloats - 1) / kLineFloats;
  return buffers_.emplace_back(rows * row_lines).front().values;
}

}  // namespace meshc::kernels::cpu
