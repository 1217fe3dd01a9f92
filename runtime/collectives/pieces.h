// Cuts the tensors of one call into rounds of bounded size. Small tensors share a round.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/collectives.h"
#include "runtime/base/types.h"

namespace meshc::runtime {

/// The same stretch of each block of a tensor. A buffer is absent, one block or one for each
/// member.
struct TensorPiece {
  Transfer tensor;
  int64_t block_bytes, offset, bytes;

  const std::byte* in(int block) const {
    return static_cast<const std::byte*>(tensor.in) + (block * block_bytes) + offset;
  }
  std::byte* out(int block) const {
    return static_cast<std::byte*>(tensor.out) + (block * block_bytes) + offset;
  }
};

/// For each round, fills `pieces` and calls `run` with the sum of their `bytes`. That is from 1 to
/// `most`, which is a whole number of elements.
template <class Run>
void for_each_round(std::span<const Transfer> tensors, Type type, int64_t most,
                    std::vector<TensorPiece>& pieces, Run run) {
  pieces.clear();
  int64_t taken = 0;
  for (const Transfer& tensor : tensors) {
    const int64_t block_bytes = tensor.count * size_of(type);
    for (int64_t offset = 0; offset < block_bytes;) {
      const int64_t bytes = std::min(most - taken, block_bytes - offset);
      pieces.push_back({tensor, block_bytes, offset, bytes});
      offset += bytes;
      taken += bytes;
      if (taken < most) continue;
      run(taken);
      pieces.clear();
      taken = 0;
    }
  }
  if (taken > 0) run(taken);
}

}  // namespace meshc::runtime
