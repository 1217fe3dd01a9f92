// Where the kernels of both targets find a token in a cache.
#pragma once

#include <cstdint>

#include "kernels/host_device.h"
#include "kernels/shapes.h"

namespace meshc::kernels {

MESHC_HOST_DEVICE inline int64_t value_or_zero(const int32_t* values, int64_t index) {
  return values == nullptr ? 0 : values[index];
}

/// The number in the cache of the entry for this one of the dense values, or -1.
MESHC_HOST_DEVICE inline int64_t entry_for(const CacheAccess& shape, const CachePlaces& places,
                                           int64_t value) {
  const int64_t token = value / shape.heads, row = token / shape.tokens;
  const int64_t entry = places.entries[token];
  if (entry < 0 || entry >= shape.entries) return -1;
  const int64_t beam =
      ((row + value_or_zero(places.slots, row)) * shape.beams) + value_or_zero(places.beams, token);
  return (((beam * shape.heads) + (value % shape.heads)) * shape.entries) + entry;
}

MESHC_HOST_DEVICE inline int64_t query_count(const CachedAttention& shape) {
  return shape.rows * shape.tokens * shape.heads * shape.group;
}

/// The keys that one query sees.
class CachedKeys {
 public:
  struct Key {
    /// Its number in the caches, or -1 if it is hidden.
    int64_t entry;
    float bias;
  };

  MESHC_HOST_DEVICE CachedKeys(const CachedAttention& shape, const CachedAttentionInputs& inputs,
                               int64_t query)
      : shape_(shape), ring_start_(*inputs.ring_start), ring_size_(*inputs.ring_size) {
    const int64_t member = query % shape.group, head = query / shape.group % shape.heads;
    const int64_t tokens = query / shape.group / shape.heads, row = tokens / shape.tokens;
    const auto at = [&](const QueryStrides& strides) {
      return (row * strides.row) + (tokens % shape.tokens * strides.token) + (head * strides.head) +
             (member * strides.member);
    };
    first = inputs.first_key[at(shape.first_key)];
    if (first < 0) first = 0;
    last = inputs.last_key[at(shape.last_key)];
    if (inputs.mask != nullptr) mask_ = inputs.mask + at(shape.mask);
    if (inputs.bias != nullptr) bias_ = inputs.bias + at(shape.bias);
    if (inputs.lineage != nullptr) lineage_ = inputs.lineage + (tokens * shape.positions);
    const int64_t slot = row + value_or_zero(inputs.slots, row);
    start_ = ((slot * shape.beams * shape.heads) + head) * shape.entries;
  }

  MESHC_HOST_DEVICE Key operator[](int32_t position) const {
    const int64_t own = ring_start_ + (position < ring_size_ ? position : position % ring_size_);
    if (position > last || own < 0 || own >= shape_.entries ||
        (mask_ != nullptr && mask_[own * shape_.mask.entry] == 0)) {
      return {-1, 0};
    }
    return {start_ + (value_or_zero(lineage_, position) * shape_.heads * shape_.entries) + own,
            bias_ == nullptr ? 0 : bias_[own * shape_.bias.entry]};
  }

  int32_t first, last;

 private:
  const CachedAttention& shape_;
  int64_t ring_start_, start_;
  int32_t ring_size_;
  const int32_t* lineage_ = nullptr;
  const uint8_t* mask_ = nullptr;
  const float* bias_ = nullptr;
};

}  // namespace meshc::kernels
