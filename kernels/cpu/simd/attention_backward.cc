// For each tile of keys, recomputes p from the scores and lse. With f the dropout factor:
//   d_s = p (f d_out v' - delta)    d_v = (p f)' d_out    d_k = scale d_s' q    d_q = scale d_s k
#include <algorithm>

#include "kernels/cpu/attention_entry.h"
#include "kernels/cpu/simd/key_tile.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

/// Writes factor * `from` to a gradient's rows from `start` on. With stride 0 they are all one row.
void write_gradient(Tile from, int64_t rows, int64_t columns, float factor, GradientSlice gradient,
                    int64_t stride, int64_t start) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* __restrict terms = from[i];
    float* __restrict to = gradient.data + (start + i) * stride;
    if (gradient.first && (stride != 0 || start + i == 0)) {
      for (int64_t j = 0; j < columns; ++j) to[j] = factor * terms[j];
    } else {
      for (int64_t j = 0; j < columns; ++j) to[j] += factor * terms[j];
    }
  }
}

class Backward {
 public:
  Backward(const AttentionEntry& entry, const EntryGradients& gradients,
           const AttentionScratch& scratch)
      : entry_(entry),
        shape_(entry.shape),
        gradients_(gradients),
        scratch_(scratch),
        q_{scratch.q, padded(shape_.depth)},
        k_{scratch.k, padded(shape_.depth)},
        v_transposed_{scratch.v_transposed, kKeyTile},
        p_{scratch.p, kKeyTile},
        d_s_{scratch.d_s, kKeyTile},
        d_out_{scratch.out, padded(shape_.value_depth)},
        d_q_{scratch.d_q, padded(shape_.depth)},
        d_k_{scratch.d_k, padded(shape_.depth)},
        d_v_{scratch.d_v, padded(shape_.value_depth)} {}

  void run() const {
    pack_queries();
    std::fill(d_q_[0], d_q_[shape_.queries], 0.0F);
    if (gradients_.d_bias.data != nullptr && gradients_.d_bias.first) clear_bias_gradient();
    for (int64_t start = 0; start < shape_.keys; start += kKeyTile) {
      differentiate(KeyTile(entry_, start, scratch_));
    }
    write_gradient(d_q_, shape_.queries, shape_.depth, shape_.scale, gradients_.d_q,
                   shape_.d_q.query, 0);
  }

 private:
  float lse(int64_t query) const { return gradients_.lse[query * shape_.lse.query]; }
  bool sees_no_key(int64_t query) const { return lse(query) == -kInfinity; }

  void pack_queries() const {
    pack({entry_.q, shape_.q.query}, shape_.queries, shape_.depth, shape_.scale, q_);
    pack({gradients_.d_out, shape_.out.query}, shape_.queries, shape_.value_depth, 1, d_out_);
    // Such a query takes no part even if its d_out is not finite.
    for (int64_t query = 0; query < shape_.queries; ++query) {
      if (sees_no_key(query)) std::fill(d_out_[query], d_out_[query + 1], 0.0F);
    }
  }

  void clear_bias_gradient() const {
    const int64_t row_stride = shape_.d_bias.query, stride = shape_.d_bias.key;
    const int64_t rows = row_stride == 0 ? 1 : shape_.queries;
    for (int64_t i = 0; i < rows; ++i) {
      float* row = gradients_.d_bias.data + i * row_stride;
      for (int64_t j = 0; j < shape_.keys; ++j) row[j * stride] = 0;
    }
  }

  void differentiate(const KeyTile& tile) const {
    std::fill(d_k_[0], d_k_[tile.size()], 0.0F);
    std::fill(d_v_[0], d_v_[tile.size()], 0.0F);
    const int64_t first_query = tile.first_query_seeing(0);
    if (first_query < shape_.queries) {
      tile.pack_keys();
      pack(tile.k(), tile.size(), shape_.depth, 1, k_);
      pack_transposed(tile.v(), tile.size(), shape_.value_depth, v_transposed_);
    }
    for (int64_t begin = first_query; begin < shape_.queries; begin += kQueryTile) {
      const int64_t end = std::min(begin + kQueryTile, shape_.queries);
      accumulate_queries(tile, begin, end);
      accumulate_keys(tile, begin, end);
    }
    write_gradient(d_k_, tile.size(), shape_.depth, 1, gradients_.d_k, shape_.d_k.key,
                   tile.start());
    write_gradient(d_v_, tile.size(), shape_.value_depth, 1, gradients_.d_v, shape_.d_v.key,
                   tile.start());
  }

  /// Adds to d_q and d_bias, and leaves p f and d_s of the queries in [begin, end) in `p_`, `d_s_`.
  void accumulate_queries(const KeyTile& tile, int64_t begin, int64_t end) const {
    for (int64_t query = begin; query < end; query += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, end - query);
      const int64_t keys = tile.keys_seen_by(query + rows - 1);
      const Tile p = p_.from(query - begin), d_s = d_s_.from(query - begin);
      tile.score(query, rows, keys, q_.from(query), p);
      multiply_strip<Update::overwrite>(rows, keys, shape_.value_depth, as_is(d_out_.from(query)),
                                        v_transposed_, d_s);
      for (int64_t i = 0; i < rows; ++i) {
        differentiate_softmax(tile, query + i, keys, p[i], d_s[i]);
        if (gradients_.d_bias.data != nullptr) add_to_bias_gradient(tile, query + i, keys, d_s[i]);
      }
      multiply_strip<Update::add>(rows, shape_.depth, keys, as_is(d_s), k_, d_q_.from(query));
    }
  }

  /// Turns a row of scores into p f, and one of d_out v' into d_s. Both are 0 past `keys`.
  void differentiate_softmax(const KeyTile& tile, int64_t query, int64_t keys, float* p,
                             float* d_s) const {
    const float shift = lse(query), delta = gradients_.delta[query * shape_.delta.query];
    const int64_t live = sees_no_key(query) ? 0 : padded(keys);
    const bool drops = tile.has_dropout();
    float factors[kKeyTile];
    if (drops) tile.draw_dropout(query, live, factors);
    for (int64_t j = 0; j < live; j += kLanes) {
      const Vector probability = exp(load(p + j) - shift);
      const Vector factor = drops ? load(factors + j) : broadcast(1);
      store(p + j, probability * factor);
      store(d_s + j, probability * (factor * load(d_s + j) - delta));
    }
    for (int64_t j = live; j < kKeyTile; j += kLanes) {
      store(p + j, Vector{});
      store(d_s + j, Vector{});
    }
  }

  void add_to_bias_gradient(const KeyTile& tile, int64_t query, int64_t keys,
                            const float* __restrict d_s) const {
    const int64_t stride = shape_.d_bias.key;
    float* row = gradients_.d_bias.data + query * shape_.d_bias.query + tile.start() * stride;
    for (int64_t j = 0; j < keys; ++j) row[j * stride] += d_s[j];
  }

  void accumulate_keys(const KeyTile& tile, int64_t begin, int64_t end) const {
    add_transposed_product(tile, begin, end, p_, d_out_, d_v_);
    add_transposed_product(tile, begin, end, d_s_, q_, d_k_);
  }

  /// sums += weights' rows, leaving out for each strip of keys the queries that cannot see it.
  static void add_transposed_product(const KeyTile& tile, int64_t begin, int64_t end, Tile weights,
                                     Tile rows, Tile sums) {
    const int64_t keys = tile.keys_seen_by(end - 1);
    for (int64_t key = 0; key < keys; key += kBlockRows) {
      const int64_t query = std::max(begin, tile.first_query_seeing(key));
      multiply_strip<Update::add>(std::min(kBlockRows, keys - key), sums.stride, end - query,
                                  transposed(weights.from(query - begin, key)), rows.from(query),
                                  sums.from(key));
    }
  }

  const AttentionEntry& entry_;
  const Attention& shape_;
  const EntryGradients& gradients_;
  const AttentionScratch& scratch_;
  Tile q_, k_, v_transposed_, p_, d_s_, d_out_, d_q_, d_k_, d_v_;
};

}  // namespace
}  // namespace MESHC_SIMD

template <>
void differentiate_attention<InstructionSet::MESHC_SIMD>(const AttentionEntry& entry,
                                                         const EntryGradients& gradients,
                                                         const AttentionScratch& scratch) {
  MESHC_SIMD::Backward(entry, gradients, scratch).run();
}

}  // namespace meshc::kernels::cpu
