// For each tile of keys, recomputes p from the scores and lse. With f the dropout factor, and
// delta = d_out.out for each query:
//   d_s = p (f d_out v' - delta)    d_v = (p f)' d_out    d_k = scale d_s' q    d_q = scale d_s k
#include <algorithm>

#include "kernels/cpu/attention_entry.h"
#include "kernels/cpu/simd/key_tile.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

/// Writes `terms` to a gradient's rows from `start` on. With stride 0 they are all one row.
void write_gradient(Tile terms, int64_t rows, int64_t columns, const GradientSlice& gradient,
                    int64_t start) {
  const MatricesOf<void> result = gradient.rows.from(start);
  const bool rounds_later = gradient.sums.data.data != nullptr;
  const MatricesOf<void> total = rounds_later ? gradient.sums.from(start) : result;
  const int64_t fresh = !gradient.first ? 0 : result.stride != 0 ? rows : start == 0 ? 1 : 0;
  write_rows(terms.read_only(), fresh, columns, {total});
  for (int64_t i = fresh; i < rows; ++i) {
    write_rows(terms.from(i).read_only(), 1, columns,
               Destination{total, total.read_only()}.from(i));
  }
  if (rounds_later) write_rows({total.data.as<float>(), total.stride}, rows, columns, {result});
}

/// A tensor with a row for each query, in both roles that it plays.
struct QueryRows {
  LeftFactor left;
  /// Its depth is the queries.
  Tile right;
};

class Backward {
 public:
  Backward(const AttentionEntry& entry, const EntryGradients& gradients,
           const AttentionScratch& scratch)
      : entry_(entry),
        shape_(entry.shape),
        gradients_(gradients),
        scratch_(scratch),
        q_(pack_queries()),
        d_out_(pack_d_out()),
        p_{scratch.p, kKeyTile},
        d_s_{scratch.d_s, kKeyTile},
        d_q_{scratch.d_q, room_for(shape_.depth)},
        d_k_{scratch.d_k, room_for(shape_.depth)},
        d_v_{scratch.d_v, room_for(shape_.value_depth)} {}

  void run() const {
    const TileScope tiles;
    std::fill(d_q_[0], d_q_[shape_.queries], 0.0F);
    if (gradients_.d_bias != nullptr && gradients_.is_first_of_bias) clear_bias_gradient();
    for (int64_t start = 0; start < shape_.keys; start += kKeyTile) {
      differentiate(KeyTile(entry_, start, scratch_));
    }
    scale_rows(d_q_, shape_.queries, shape_.depth, shape_.scale);
    write_gradient(d_q_, shape_.queries, shape_.depth, gradients_.d_q, 0);
  }

 private:
  float lse(int64_t query) const { return gradients_.lse[query * shape_.lse.query]; }
  bool sees_no_key(int64_t query) const { return lse(query) == -kInfinity; }

  QueryRows pack_queries() const {
    const LeftFactor left = pack_left(entry_.q, scratch_.q);
    if (kTerms == 1) return {left, {scratch_.q, left.row_stride}};
    return {left, pack_right(entry_.q.transposed(), scratch_.q_pairs)};
  }

  /// Also leaves each query's delta in the scratch memory.
  QueryRows pack_d_out() const {
    const int64_t depth = shape_.value_depth;
    const Tile wide{scratch_.out, room_for(depth)};
    gradients_.d_out.visit([&]<class T>(const T* first) {
      const Rows<const T> d_out{first, shape_.d_out.query};
      const Rows<const T> out{gradients_.out.as<T>(), shape_.out.query};
      for (int64_t query = 0; query < shape_.queries; ++query) {
        // Such a query takes no part even if its d_out is not finite.
        const bool is_idle = sees_no_key(query);
        Vector delta{};
        for (int64_t j = 0; j < depth; j += kLanes) {
          const Vector terms = is_idle ? Vector{} : load(d_out(query, j), depth - j);
          store(wide(query, j), terms);
          delta += terms * load(out(query, j), depth - j);
        }
        scratch_.delta[query] = reduce_lanes(delta, kSum);
      }
    });
    return {as_left({{wide.data}, shape_.queries, depth, wide.stride, 1}, scratch_.d_out_words),
            as_right(wide, shape_.queries, depth, scratch_.d_out_pairs)};
  }

  void clear_bias_gradient() const {
    const int64_t row_stride = shape_.d_bias.query, stride = shape_.d_bias.key;
    const int64_t rows = row_stride == 0 ? 1 : shape_.queries;
    for (int64_t i = 0; i < rows; ++i) {
      float* row = gradients_.d_bias + i * row_stride;
      for (int64_t j = 0; j < shape_.keys; ++j) row[j * stride] = 0;
    }
  }

  void differentiate(KeyTile tile) const {
    std::fill(d_k_[0], d_k_[tile.size()], 0.0F);
    std::fill(d_v_[0], d_v_[tile.size()], 0.0F);
    if (const auto [first, last] = tile.queries_seeing(0, shape_.queries); first < last) {
      const int64_t limit = std::min(round_up(last, kStepTerms), shape_.queries);
      tile.pack_keys();
      const Tile k = pack_right(tile.k().transposed(), scratch_.k);
      const Tile v_transposed = pack_right(tile.v(), scratch_.v_transposed);
      for (int64_t begin = first / kStepTerms * kStepTerms; begin < limit; begin += kQueryTile) {
        const int64_t end = std::min(begin + kQueryTile, limit);
        accumulate_queries(tile, begin, end, k, v_transposed);
        add_transposed_product(tile, begin, end, p_, d_out_.right, d_v_);
        add_transposed_product(tile, begin, end, d_s_, q_.right, d_k_);
      }
    }
    scale_rows(d_k_, tile.size(), shape_.depth, shape_.scale);
    write_gradient(d_k_, tile.size(), shape_.depth, gradients_.d_k, tile.start());
    write_gradient(d_v_, tile.size(), shape_.value_depth, gradients_.d_v, tile.start());
  }

  /// The query from which a sum over those that see `key` can start.
  static int64_t first_step(const KeyTile& tile, int64_t key) {
    return tile.first_query_seeing(key) / kStepTerms * kStepTerms;
  }

  /// Adds to d_q and d_bias, and leaves p f and d_s of the queries in [begin, end) in `p_`, `d_s_`.
  void accumulate_queries(const KeyTile& tile, int64_t begin, int64_t end, Tile k,
                          Tile v_transposed) const {
    for (int64_t query = begin; query < end; query += kBlockRows) {
      const int64_t rows = std::min(kBlockRows, end - query);
      const int64_t keys = tile.keys_seen_by(query + rows - 1);
      const Tile p = p_.from(query - begin), d_s = d_s_.from(query - begin);
      tile.score(query, rows, keys, q_.left.from(query), p);
      multiply_strip<Update::overwrite>(rows, keys, shape_.value_depth, d_out_.left.from(query),
                                        v_transposed, d_s);
      for (int64_t i = 0; i < rows; ++i) {
        differentiate_softmax(tile, query + i, keys, p[i], d_s[i]);
        if (gradients_.d_bias != nullptr) add_to_bias_gradient(tile, query + i, keys, d_s[i]);
      }
      const LeftFactor weights = as_left({{d_s.data}, rows, keys, d_s.stride, 1}, scratch_.weights);
      multiply_strip<Update::add>(rows, shape_.depth, keys, weights, k, d_q_.from(query));
    }
  }

  /// Turns a row of scores into p f, and one of d_out v' into d_s. Both are 0 past `keys`.
  void differentiate_softmax(const KeyTile& tile, int64_t query, int64_t keys, float* p,
                             float* d_s) const {
    const float shift = lse(query), delta = scratch_.delta[query];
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
    float* row = gradients_.d_bias + query * shape_.d_bias.query + tile.start() * stride;
    for (int64_t j = 0; j < keys; ++j) row[j * stride] += d_s[j];
  }

  /// sums += weights' rows, leaving out for each strip of keys the queries that cannot see it.
  void add_transposed_product(const KeyTile& tile, int64_t begin, int64_t end, Tile weights,
                              Tile rows, Tile sums) const {
    const int64_t keys = tile.keys_seen_by(end - 1);
    const LeftFactor by_key =
        as_left({{weights.data}, room_for(keys), end - begin, 1, weights.stride}, scratch_.weights);
    for (int64_t key = 0; key < keys; key += kBlockRows) {
      const int64_t query = std::max(begin, first_step(tile, key));
      multiply_strip<Update::add>(std::min(kBlockRows, keys - key), sums.stride, end - query,
                                  by_key.from(key, query - begin), rows.from(query / kTerms),
                                  sums.from(key));
    }
  }

  const AttentionEntry& entry_;
  const Attention& shape_;
  const EntryGradients& gradients_;
  const AttentionScratch& scratch_;
  QueryRows q_, d_out_;
  Tile p_, d_s_, d_q_, d_k_, d_v_;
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
