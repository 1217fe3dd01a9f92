// A permutation of rows that needs few blocks at a time: the blocks are permuted, and then the rows
// within each mixture of kMixedBlocks of them.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/tensors/range.h"

namespace meshc::runtime {

/// It is part of the order of the rows.
inline constexpr int64_t kMixedBlocks = 32;

class BlockShuffle {
 public:
  /// The blocks' rows together are [0, rows).
  BlockShuffle(int64_t rows, int64_t blocks, std::function<Range(int64_t)> rows_of_block);

  /// The image of `index` under the permutation that `key` picks. It is quick near the last index
  /// and near either end. For any thread.
  int64_t permuted_row(int64_t index, uint64_t key);
  /// The indices whose rows are mixed with that of `index`.
  Range mixture_of(int64_t index, uint64_t key);

 private:
  void move_to(int64_t index, uint64_t key);
  /// Returns the mixture's number of rows.
  int64_t load(int64_t mixture);
  void step_forward();
  void step_back();

  int64_t rows_, blocks_, mixtures_;
  std::function<Range(int64_t)> rows_of_block_;
  std::mutex mutex_;
  // The current mixture.
  uint64_t key_ = 0;
  int64_t mixture_ = -1;
  Range indices_;
  std::vector<Range> members_;
};

}  // namespace meshc::runtime
