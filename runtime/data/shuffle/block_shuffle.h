// A permutation of rows that needs few of them decoded at a time. The rows are cut into blocks, and
// each block into runs. The runs are dealt out to shuffle buffers, and each shuffle buffer's rows
// are permuted.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/base/tensors/range.h"
#include "runtime/data/shuffle/running_totals.h"

namespace meshc::runtime {

// All that this file defines is part of the order of the rows, on which checkpoints rely.

/// A block holds about this many values.
inline constexpr int64_t kBlockValues = 1 << 15;
/// A shuffle buffer holds this many whole blocks, or about this many values in runs.
inline constexpr int64_t kBufferBlocks = 32, kBufferValues = 1 << 22;

struct ShuffleSpec {
  int64_t runs_per_block = 1;
  /// The data is cut into this many equal strata, and a shuffle buffer takes one run from each, so
  /// it is a fair sample however the rows are sorted. With 0, it takes kBufferBlocks random blocks.
  int64_t strata = 0;
};

/// For data with this many values in the mean example, and in the mean row of its files.
ShuffleSpec stratified_shuffle_spec(int64_t example_values, int64_t row_values);

/// The one of a block's runs in which `row` lies.
inline Range run_holding(int64_t row, Range block, int64_t runs_per_block) {
  int64_t part = 0;
  while (block.part(part, runs_per_block).end <= row) ++part;
  return block.part(part, runs_per_block);
}

/// For any thread. Each call is quick near the index of the last one, and near either end.
class BlockShuffle {
 public:
  /// The runs' rows together are [0, rows). A run may be empty.
  BlockShuffle(int64_t rows, int64_t runs, ShuffleSpec spec,
               std::function<Range(int64_t)> rows_of_run);

  /// The image of `index` under the permutation that `key` picks.
  int64_t permuted_row(int64_t index, uint64_t key);
  /// The indices whose rows are mixed with that of `index`.
  Range buffer_of(int64_t index, uint64_t key);
  /// Those rows, run by run.
  std::vector<Range> runs_in_buffer_of(int64_t index, uint64_t key);

 private:
  void move_to(int64_t index, uint64_t key);
  /// Returns the shuffle buffer's number of rows.
  int64_t load(int64_t buffer);
  void take_strata();
  void take_blocks();
  void take_run(int64_t run);
  void step_forward();
  void step_back();

  int64_t rows_, runs_;
  ShuffleSpec spec_;
  int64_t buffers_;
  std::function<Range(int64_t)> rows_of_run_;
  std::mutex mutex_;
  // The current shuffle buffer.
  uint64_t key_ = 0;
  int64_t buffer_ = -1;
  Range indices_;
  std::vector<Range> members_;
  RunningTotals member_rows_;
};

}  // namespace meshc::runtime
