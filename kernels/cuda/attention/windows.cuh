// Which tiles the queries' windows leave to a block. Windows may lie anywhere and in any order, so
// the block looks at each of them.
#pragma once

#include <cstdint>

#include "kernels/cuda/attention/batch.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

struct Positions {
  int begin, end;
};

/// Of one index of the batch dimensions. Keys are numbered from the call's first. Causal windows
/// have no last key.
template <bool kIsCausal>
class Windows {
 public:
  template <class Float>
  __device__ Windows(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                     const BatchOffsets& offsets)
      : shape_(shape),
        first_key_(inputs.first_key + offsets.first_key),
        last_key_(kIsCausal || inputs.last_key == nullptr ? nullptr
                                                          : inputs.last_key + offsets.last_key),
        key_start_(inputs.key_start != nullptr ? *inputs.key_start : 0) {}

  __device__ bool hides(int query, int key) const {
    return key < first_key(query) || key > last_key(query);
  }

  /// Those of `keys` that one of `kQueries` queries may see, from the start of a tile of `kKeys`.
  /// The whole block calls it.
  template <int kThreads, int kQueries, int kKeys>
  __device__ Positions keys_of(int query, Positions keys) const {
    static_assert(kQueries <= kThreads);
    const int own = query + (thread_index() % kQueries);
    keys.begin = max(keys.begin, block_reduce<kThreads>(first_key(own), Min{}) / kKeys * kKeys);
    if (last_key_ != nullptr)
      keys.end = min(keys.end - 1, block_reduce<kThreads>(last_key(own), Max{})) + 1;
    return keys;
  }

  /// From the first to the last of `queries` that may see one of `keys`. The whole block calls it.
  template <int kThreads>
  __device__ Positions queries_of(Positions keys, Positions queries) const {
    Positions seeing{queries.end, queries.begin};
    for (int i = queries.begin + thread_index(); i < queries.end; i += kThreads) {
      if (first_key(i) < keys.end && last_key(i) >= keys.begin)
        seeing = {min(seeing.begin, i), i + 1};
    }
    return {last_key_ != nullptr ? block_reduce<kThreads>(seeing.begin, Min{}) : queries.begin,
            block_reduce<kThreads>(seeing.end, Max{})};
  }

 private:
  /// A query past the end has the last one's window.
  __device__ int nearest(int query) const {
    return min(query, static_cast<int>(shape_.queries) - 1);
  }

  __device__ int first_key(int query) const {
    return max(first_key_[nearest(query) * shape_.first_key.query], key_start_) - key_start_;
  }

  __device__ int last_key(int query) const {
    if (last_key_ == nullptr) return INT32_MAX;
    return max(last_key_[nearest(query) * shape_.last_key.query], key_start_ - 1) - key_start_;
  }

  const Attention& shape_;
  const int32_t *first_key_, *last_key_;
  int32_t key_start_;
};

}  // namespace meshc::kernels::cuda
