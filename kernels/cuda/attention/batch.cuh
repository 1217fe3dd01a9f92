// How attention's kernels spread its batch dimensions over blocks.
#pragma once

#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

/// A kernel's result has some of the batch dimensions, which are spread over blocks. Each block
/// walks over the others and sums, so no two blocks write one element.
struct BatchSplit {
  int64_t owned = 1, summed = 1;
};

inline BatchSplit split_batch(const Attention& shape, const AttentionStrides& result) {
  BatchSplit split;
  for (int d = 0; d < shape.batch_rank; ++d) {
    (result.batch[d] != 0 ? split.owned : split.summed) *= shape.batch[d];
  }
  return split;
}

template <class Float>
struct BackwardArguments {
  Attention shape;
  AttentionInputsOf<Float> inputs;
  AttentionGradientsOf<Float> gradients;
  int64_t summed;  ///< Of the kernel's BatchSplit.
};

/// Where an index of the batch dimensions starts in each tensor.
struct BatchOffsets {
  int64_t q, k, v, mask, first_key, last_key, bias, random_rows, out, lse, d_out, result;
  /// In the workspace, which holds delta[i] = d_out[i].out[i] for each query.
  int64_t delta;
  /// An earlier index has the same lse, as when only v has a dimension.
  bool repeats_lse;
};

__device__ inline BatchOffsets batch_offsets(const Attention& shape, const AttentionStrides& result,
                                             int64_t owned, int64_t summed) {
  BatchOffsets offsets{};
  int64_t rows = shape.queries;
  for (int d = shape.batch_rank - 1; d >= 0; --d) {
    const int64_t index = result.batch[d] != 0 ? take_index(owned, shape.batch[d])
                                               : take_index(summed, shape.batch[d]);
    offsets.q += index * shape.q.batch[d];
    offsets.k += index * shape.k.batch[d];
    offsets.v += index * shape.v.batch[d];
    offsets.mask += index * shape.mask.batch[d];
    offsets.first_key += index * shape.first_key.batch[d];
    offsets.last_key += index * shape.last_key.batch[d];
    offsets.bias += index * shape.bias.batch[d];
    offsets.random_rows += index * shape.random_rows.batch[d];
    offsets.out += index * shape.out.batch[d];
    offsets.lse += index * shape.lse.batch[d];
    offsets.d_out += index * shape.d_out.batch[d];
    offsets.delta += index * rows;
    rows *= shape.batch[d];
    offsets.result += index * result.batch[d];
    offsets.repeats_lse |= index != 0 && shape.lse.batch[d] == 0;
  }
  return offsets;
}

}  // namespace meshc::kernels::cuda
