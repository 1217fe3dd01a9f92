// Seeded attention problems over every size, stride and option that kernels/shapes.h allows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/shapes.h"

namespace meshc::kernels::testing {

/// An empty `mask`, `bias` or other vector stands for a null pointer.
struct AttentionCase {
  Attention shape{};
  std::vector<float> q, k, v, bias, d_out;
  std::vector<uint8_t> mask;
  std::vector<int64_t> random_rows;
  int64_t random_key = 0;
  int32_t query_start = 0, key_start = 0;
  std::vector<int32_t> first_key, last_key;

  /// Pointers into this case, in host memory.
  AttentionInputs inputs() const {
    return {.q = q.data(),
            .k = k.data(),
            .v = v.data(),
            .mask = mask.empty() ? nullptr : mask.data(),
            .bias = bias.empty() ? nullptr : bias.data(),
            .random_key = random_rows.empty() ? nullptr : &random_key,
            .random_rows = random_rows.empty() ? nullptr : random_rows.data(),
            .query_start = query_start == 0 ? nullptr : &query_start,
            .key_start = key_start == 0 ? nullptr : &key_start,
            .first_key = first_key.empty() ? nullptr : first_key.data(),
            .last_key = last_key.empty() ? nullptr : last_key.data()};
  }
};

/// The elements from a tensor's first to its last, gaps included.
inline int64_t span_of(const Attention& shape, const AttentionStrides& strides, int64_t depth = 1) {
  int64_t span = (shape.queries - 1) * strides.query + (shape.keys - 1) * strides.key + depth;
  for (int d = 0; d < shape.batch_rank; ++d) span += (shape.batch[d] - 1) * strides.batch[d];
  return span;
}

class AttentionCaseGenerator {
 public:
  AttentionCaseGenerator(uint64_t seed, int64_t max_length, int64_t max_depth)
      : random_(seed), max_length_(max_length), max_depth_(max_depth) {}

  AttentionCase generate() {
    choose_sizes();
    choose_operands();
    choose_options();
    return case_;
  }

 private:
  /// Which of the batch dimensions, the queries and the keys a tensor has, in that order.
  using Dimensions = std::vector<bool>;

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool one_in(int64_t n) { return between(1, n) == 1; }

  void choose_sizes() {
    Attention& shape = case_.shape;
    shape.batch_rank = between(0, 3);
    for (int d = 0; d < shape.batch_rank; ++d) shape.batch[d] = between(1, 3);
    shape.queries = between(1, one_in(4) ? std::min<int64_t>(4, max_length_) : max_length_);
    shape.keys = one_in(3) ? shape.queries : between(1, max_length_);
    shape.depth = between(1, max_depth_);
    shape.value_depth = one_in(2) ? shape.depth : between(1, max_depth_);
    shape.scale = between(1, 8) / std::sqrt(static_cast<float>(shape.depth));
  }

  void choose_operands() {
    Attention& shape = case_.shape;
    const Dimensions all_queries = dimensions(true, false);
    shape.out = lay_out(all_queries, shape.value_depth);
    shape.lse = lay_out(all_queries, 1);
    shape.d_out = lay_out(all_queries, shape.value_depth);
    case_.d_out = values(span_of(shape, shape.d_out, shape.value_depth));
    case_.q = operand(thin(all_queries, 8), shape.depth, shape.q, shape.d_q);
    case_.k = operand(thin(dimensions(false, true), 8), shape.depth, shape.k, shape.d_k);
    case_.v = operand(thin(dimensions(false, true), 8), shape.value_depth, shape.v, shape.d_v);
    if (one_in(2)) {
      case_.bias = operand(thin(dimensions(true, true), 3), 1, shape.bias, shape.d_bias);
    }
  }

  void choose_options() {
    Attention& shape = case_.shape;
    shape.causal = one_in(2);
    if (one_in(2)) case_.query_start = between(0, max_length_);
    if (one_in(2)) case_.key_start = between(0, max_length_);
    if (one_in(2)) {
      shape.mask = lay_out(thin(dimensions(true, true), 3), 1);
      case_.mask.resize(span_of(shape, shape.mask));
      for (uint8_t& visible : case_.mask) visible = one_in(3) ? 0 : 1;
    }
    if (one_in(2)) {
      shape.dropout = 0.125F * between(1, 4);
      shape.random_id = between(0, 1000);
      case_.random_key = static_cast<int64_t>(random_());
      shape.random_rows = lay_out(dimensions(true, false), 1);
      case_.random_rows.resize(span_of(shape, shape.random_rows));
      // Close below a multiple of 2^32, so that many rows carry into the index's high half.
      for (int64_t& row : case_.random_rows) {
        row = (between(1, 4) << 32) - between(0, 4 * max_length_);
      }
    }
    if (one_in(3)) choose_windows();
  }

  /// They mostly follow the queries, so that whole tiles are hidden, and now and then jump.
  void choose_windows() {
    Attention& shape = case_.shape;
    shape.first_key = lay_out(thin(dimensions(true, false), 6), 1);
    case_.first_key.resize(span_of(shape, shape.first_key));
    const int64_t start = shape.causal ? case_.query_start : case_.key_start;
    const int64_t width = between(0, max_length_ / 2),
                  stride = std::max<int64_t>(1, shape.first_key.query);
    for (int64_t i = 0; int32_t& first : case_.first_key) {
      first = start + (i++ / stride % shape.queries) - width;
      if (one_in(100)) first = one_in(2) ? INT32_MIN : INT32_MAX;
    }
    if (shape.causal || one_in(4)) return;
    shape.last_key = shape.first_key;
    for (const int32_t first : case_.first_key) {
      case_.last_key.push_back(one_in(100) ? INT32_MIN
                                           : std::min<int64_t>(first + (2 * width), INT32_MAX));
    }
  }

  Dimensions dimensions(bool queries, bool keys) const {
    Dimensions has(case_.shape.batch_rank, true);
    has.push_back(queries);
    has.push_back(keys);
    return has;
  }

  Dimensions thin(Dimensions has, int64_t drop_one_in) {
    for (auto&& present : has) present = present && !one_in(drop_one_in);
    return has;
  }

  /// Nests the dimensions in any order around the depth, now and then with a gap between rows.
  AttentionStrides lay_out(const Dimensions& has, int64_t depth) {
    const Attention& shape = case_.shape;
    std::vector<int> inner_first(has.size());
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    if (one_in(2)) std::ranges::shuffle(inner_first, random_);
    AttentionStrides strides{};
    int64_t stride = depth;
    for (const int d : inner_first) {
      if (!has[d]) continue;
      if (one_in(6)) stride += between(1, 3);
      if (d < shape.batch_rank) {
        strides.batch[d] = stride;
        stride *= shape.batch[d];
      } else if (d == shape.batch_rank) {
        strides.query = stride;
        stride *= shape.queries;
      } else {
        strides.key = stride;
        stride *= shape.keys;
      }
    }
    return strides;
  }

  std::vector<float> operand(const Dimensions& has, int64_t depth, AttentionStrides& strides,
                             AttentionStrides& gradient_strides) {
    strides = lay_out(has, depth);
    gradient_strides = lay_out(has, depth);
    return values(span_of(case_.shape, strides, depth));
  }

  std::vector<float> values(int64_t count) {
    std::vector<float> result(count);
    for (float& value : result) value = between(-4096, 4096) / 4096.0F;
    return result;
  }

  std::mt19937_64 random_;
  int64_t max_length_, max_depth_;
  AttentionCase case_;
};

inline AttentionCase random_attention_case(uint64_t seed, int64_t max_length, int64_t max_depth) {
  return AttentionCaseGenerator(seed, max_length, max_depth).generate();
}

}  // namespace meshc::kernels::testing
