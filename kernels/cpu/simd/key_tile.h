// What both directions of attention do with up to kKeyTile consecutive keys.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/cpu/attention_entry.h"
#include "kernels/cpu/simd/strips.h"
#include "kernels/random.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// Keys are numbered from the tile's start, and queries from the entry's.
class KeyTile {
 public:
  KeyTile(const AttentionEntry& entry, int64_t start, const AttentionScratch& scratch)
      : entry_(entry),
        shape_(entry.shape),
        start_(start),
        size_(std::min(kKeyTile, shape_.keys - start)),
        diagonal_(entry.key_start + start - entry.query_start),
        k_room_(scratch.k_transposed) {}

  int64_t start() const { return start_; }
  int64_t size() const { return size_; }
  /// A line for each key.
  Factor k() const { return entry_.k.part(start_, size_); }
  Factor v() const { return entry_.v.part(start_, size_); }

  /// Causality hides `key` from all queries before this one.
  int64_t first_query_seeing(int64_t key) const {
    return shape_.causal ? std::max<int64_t>(0, diagonal_ + key) : 0;
  }

  /// Causality shows `query` only this many of the tile's keys.
  int64_t keys_seen_by(int64_t query) const {
    return shape_.causal ? std::clamp<int64_t>(query - diagonal_ + 1, 0, size_) : size_;
  }

  /// [begin, end), less the queries at either end from which causality or windows hide the tile.
  std::pair<int64_t, int64_t> queries_seeing(int64_t begin, int64_t end) const {
    const auto misses = [&](int64_t query) {
      return keys_before_window(query) >= window_end(query);
    };
    begin = std::max(begin, first_query_seeing(0));
    while (begin < end && misses(end - 1)) --end;
    while (begin < end && misses(begin)) ++begin;
    return {begin, end};
  }

  /// Must precede `score`.
  void pack_keys() { k_transposed_ = pack_right(k(), k_room_); }

  /// Scores a strip of queries against the first `keys` keys. Hidden keys, and the padding
  /// up to whole vectors, get -infinity.
  void score(int64_t first_query, int64_t queries, int64_t keys, LeftFactor q, Tile scores) const {
    multiply_strip<Update::overwrite>(queries, keys, shape_.depth, q, k_transposed_, scores);
    scale_rows(scores, queries, keys, shape_.scale);
    for (int64_t i = 0; i < queries; ++i) {
      const int64_t query = first_query + i;
      if (entry_.bias != nullptr) add_bias(query, keys, scores[i]);
      if (entry_.mask != nullptr) apply_mask(query, keys, scores[i]);
      std::fill_n(scores[i], std::min(keys, keys_before_window(query)), -kInfinity);
      hide_from(std::min(keys_seen_by(query), window_end(query)), keys, scores[i]);
    }
  }

  bool has_dropout() const { return entry_.random_rows != nullptr; }

  /// Gives each of the first `keys` keys 0 or 1 / (1 - dropout), up to whole vectors.
  void draw_dropout(int64_t query, int64_t keys, float* factors) const {
    const uint64_t stream = entry_.random_stream;
    const uint64_t first =
        entry_.random_rows[query * shape_.random_rows.query] + entry_.key_start + start_;
    const float rate = shape_.dropout, kept = 1 / (1 - rate);
    for (int64_t j = 0; j < padded(keys); ++j) {
      factors[j] = random_uniform(stream, first + j) >= rate ? kept : 0;
    }
  }

 private:
  int64_t keys_before_window(int64_t query) const {
    if (entry_.first_key == nullptr) return 0;
    const int64_t first = entry_.first_key[query * shape_.first_key.query];
    return std::clamp<int64_t>(first - entry_.key_start - start_, 0, size_);
  }

  int64_t window_end(int64_t query) const {
    if (entry_.last_key == nullptr) return size_;
    const int64_t last = entry_.last_key[query * shape_.last_key.query];
    return std::clamp<int64_t>(last + 1 - entry_.key_start - start_, 0, size_);
  }

  void add_bias(int64_t query, int64_t keys, float* __restrict scores) const {
    const int64_t stride = shape_.bias.key;
    const float* bias = entry_.bias + query * shape_.bias.query + start_ * stride;
    for (int64_t j = 0; j < keys; ++j) scores[j] += bias[j * stride];
  }

  void apply_mask(int64_t query, int64_t keys, float* __restrict scores) const {
    const int64_t stride = shape_.mask.key;
    const uint8_t* mask = entry_.mask + query * shape_.mask.query + start_ * stride;
    for (int64_t j = 0; j < keys; ++j) {
      const float score = scores[j];
      scores[j] = mask[j * stride] != 0 ? score : -kInfinity;
    }
  }

  static void hide_from(int64_t first_hidden, int64_t keys, float* scores) {
    Vector lane;
    for (int j = 0; j < kLanes; ++j) lane[j] = j;
    for (int64_t j = first_hidden / kLanes * kLanes; j < keys; j += kLanes) {
      const auto visible = static_cast<float>(first_hidden - j);
      store(scores + j, lane < visible ? load(scores + j) : broadcast(-kInfinity));
    }
  }

  const AttentionEntry& entry_;
  const Attention& shape_;
  int64_t start_, size_;
  int64_t diagonal_;  ///< The query at the position of the tile's first key.
  float* k_room_;
  Tile k_transposed_{};
};

}  // namespace meshc::kernels::cpu::MESHC_SIMD
