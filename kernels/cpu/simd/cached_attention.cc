// One query's online softmax over the keys of a cache, which it reads where they lie.
#include <algorithm>
#include <cmath>

#include "kernels/cache.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/simd/halves.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

/// Deeper values take several passes over the keys.
constexpr int64_t kMostValueColumns = 512, kCachedTile = 64;
constexpr int kValueVectors = 8;

template <class T>
class CachedQuery {
 public:
  CachedQuery(const CachedAttention& shape, const CachedOperands& operands, int64_t query,
              int64_t column)
      : shape_(shape),
        q_(static_cast<const T*>(operands.q) + query * shape.depth),
        k_{static_cast<const T*>(operands.k), shape.depth},
        v_{static_cast<const T*>(operands.v) + column, shape.value_depth},
        columns_(std::min(kMostValueColumns, shape.value_depth - column)) {
    std::fill_n(sums_, padded(columns_), 0.0F);
  }

  /// Returns the logsumexp.
  float run(const CachedKeys& keys, Elements out) {
    for (int32_t position = keys.first; position <= keys.last;) {
      for (count_ = 0; count_ < kCachedTile && position <= keys.last; ++position) {
        const auto [entry, bias] = keys[position];
        entries_[count_] = entry;
        weights_[count_] = bias;
        count_ += entry >= 0 ? 1 : 0;
      }
      if (count_ > 0) absorb_tile();
    }
    const float total = reduce_lanes(totals_, kSum);
    rescale(broadcast(total == 0 ? 0 : 1 / total));
    write_rows({sums_, 0}, 1, columns_, {{out}});
    return total == 0 ? -kInfinity : largest_ + logf(total);
  }

 private:
  void absorb_tile() {
    std::fill(entries_ + count_, entries_ + padded(count_), entries_[0]);
    std::fill(weights_ + count_, weights_ + padded(count_), -kInfinity);
    Vector peaks = broadcast(largest_);
    for (int64_t key = 0; key < count_; key += kLanes) {
      const Vector scores = products(key) * shape_.scale + load(weights_ + key);
      store(weights_ + key, scores);
      peaks = kLarger(scores, peaks);
    }
    const float before = std::exchange(largest_, reduce_lanes(peaks, kLarger));
    rescale(exp(broadcast(before - largest_)));
    for (int64_t key = 0; key < count_; key += kLanes) {
      const Vector weights = exp(load(weights_ + key) - largest_);
      store(weights_ + key, weights);
      totals_ += weights;
    }
    add_values<kValueVectors>(0);
  }

  /// Of q and a vector of keys, whose values are fetched meanwhile.
  Vector products(int64_t first) const {
    const int64_t* entries = entries_ + first;
    Vector sums[kLanes] = {};
    int64_t i = 0;
    for (; i + kLanes <= shape_.depth; i += kLanes) {
      const Vector q = load(q_ + i);
#pragma GCC unroll 16
      for (int j = 0; j < kLanes; ++j) sums[j] += q * load(k_(entries[j], i));
    }
    if (const int64_t rest = shape_.depth - i; rest > 0) {
#pragma GCC unroll 16
      for (int j = 0; j < kLanes; ++j)
        sums[j] += load(q_ + i, rest) * load(k_(entries[j], i), rest);
    }
    for (int j = 0; j < kLanes; ++j) {
      for (i = 0; i < columns_; i += kLineBytes / sizeof(T)) __builtin_prefetch(v_(entries[j], i));
    }
    transpose(sums);
#pragma GCC unroll 16
    for (int j = 1; j < kLanes; ++j) sums[0] += sums[j];
    return sums[0];
  }

  template <int kVectors>
  void add_values(int64_t column) {
    for (; column + kVectors * kLanes <= columns_; column += kVectors * kLanes) {
      Vector sums[kVectors];
      for (int j = 0; j < kVectors; ++j) sums[j] = load(sums_ + column + j * kLanes);
      for (int64_t key = 0; key < count_; ++key) {
        const T* value = v_(entries_[key], column);
        for (int j = 0; j < kVectors; ++j) sums[j] += weights_[key] * load(value + j * kLanes);
      }
      for (int j = 0; j < kVectors; ++j) store(sums_ + column + j * kLanes, sums[j]);
    }
    if constexpr (kVectors > 1) return add_values<kVectors / 2>(column);
    for (int64_t key = 0; key < count_ && column < columns_; ++key) {
      const Vector value = load(v_(entries_[key], column), columns_ - column);
      store(sums_ + column, load(sums_ + column) + weights_[key] * value);
    }
  }

  void rescale(Vector factor) {
    totals_ *= factor;
    for (int64_t j = 0; j < columns_; j += kLanes) store(sums_ + j, factor * load(sums_ + j));
  }

  const CachedAttention& shape_;
  const T* q_;
  Rows<const T> k_, v_;
  int64_t columns_, count_ = 0;
  /// Finite, so that a hidden key's -infinity minus it is not NaN.
  float largest_ = std::numeric_limits<float>::lowest();
  Vector totals_{};
  /// Of a tile of visible keys. The weights are first their biases, and then their scores.
  int64_t entries_[kCachedTile];
  float weights_[kCachedTile], sums_[kMostValueColumns];
};

}  // namespace
}  // namespace MESHC_SIMD

template <>
void attend_to_cache<InstructionSet::MESHC_SIMD>(const CachedAttention& shape,
                                                 const CachedAttentionInputs& inputs,
                                                 const CachedOperands& operands, int64_t query) {
  const CachedKeys keys(shape, inputs, query);
  const Elements out = Elements{operands.out, shape.precision} + query * shape.value_depth;
  out.visit([&]<class T>(T*) {
    for (int64_t column = 0; column < shape.value_depth; column += MESHC_SIMD::kMostValueColumns) {
      operands.lse[query] =
          MESHC_SIMD::CachedQuery<T>(shape, operands, query, column).run(keys, out + column);
    }
  });
}

}  // namespace meshc::kernels::cpu
