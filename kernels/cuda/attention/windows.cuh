// Which tiles the queries' windows leave to a block. Windows may start anywhere and in any order,
// so the block looks at each of them.
#pragma once

#include <cstdint>

#include "kernels/cuda/attention/batch.cuh"
#include "kernels/cuda/reduce.cuh"

namespace meshc::kernels::cuda {

/// Of one index of the batch dimensions. Keys are numbered from the call's first.
class Windows {
 public:
  template <class Float>
  __device__ Windows(const Attention& shape, const AttentionInputsOf<Float>& inputs,
                     const BatchOffsets& offsets)
      : shape_(shape),
        first_key_(inputs.first_key + offsets.first_key),
        key_start_(inputs.key_start != nullptr ? *inputs.key_start : 0) {}

  /// A query past the end has the last one's.
  __device__ int first_key(int query) const {
    return max(first_key_[min(query, queries() - 1) * shape_.first_key.query], key_start_) -
           key_start_;
  }

  /// The first tile of `kKeys` keys that one of `kQueries` queries may see. The whole block calls
  /// it.
  template <int kThreads, int kQueries, int kKeys>
  __device__ int first_tile(int query) const {
    static_assert(kQueries <= kThreads);
    return block_reduce<kThreads>(first_key(query + (thread_index() % kQueries)), Min{}) / kKeys *
           kKeys;
  }

  /// No query from the result on sees a key before `key_end`. The whole block calls it.
  template <int kThreads>
  __device__ int query_limit(int first_query, int key_end) const {
    int limit = first_query;
    for (int i = first_query + thread_index(); i < queries(); i += kThreads) {
      if (first_key(i) < key_end) limit = i + 1;
    }
    return block_reduce<kThreads>(limit, Max{});
  }

 private:
  __device__ int queries() const { return static_cast<int>(shape_.queries); }

  const Attention& shape_;
  const int32_t* first_key_;
  int32_t key_start_;
};

}  // namespace meshc::kernels::cuda
