#pragma once

#include <cstddef>
#include <cstdint>

namespace meshc {

/// Large enough for a link's full bandwidth, and small enough to start early in a wide layer.
inline constexpr int64_t kFullBucketBytes = int64_t{32} << 20;
/// A bucket is one statement of the generated program, which must not grow with the model.
inline constexpr size_t kMostTensorsInBucket = 256;

inline bool isFullBucket(size_t tensors, int64_t bytes) {
  return bytes >= kFullBucketBytes || tensors == kMostTensorsInBucket;
}

}  // namespace meshc
