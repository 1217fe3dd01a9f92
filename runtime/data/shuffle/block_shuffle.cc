#include "runtime/data/shuffle/block_shuffle.h"

#include <algorithm>
#include <utility>

#include "runtime/data/shuffle/permutation.h"

namespace meshc::runtime {

ShuffleSpec stratified_shuffle_spec(int64_t example_values, int64_t row_values) {
  // Reaching a run may cost a page of the file, which enough examples and values should share.
  constexpr int64_t kRunExamples = 16, kFewestRuns = 2, kMostRuns = 8;
  const int64_t runs = std::clamp(
      kBlockValues / kRunExamples / std::max<int64_t>(example_values, 1), kFewestRuns, kMostRuns);
  // A run holds whole rows.
  const int64_t run_values = std::max(kBlockValues / runs, row_values);
  return {.runs_per_block = runs, .strata = std::max(kBufferValues / run_values, kBufferBlocks)};
}

BlockShuffle::BlockShuffle(int64_t rows, int64_t runs, ShuffleSpec spec,
                           std::function<Range(int64_t)> rows_of_run)
    : rows_(rows), runs_(runs), spec_(spec), rows_of_run_(std::move(rows_of_run)) {
  const int64_t runs_in_buffer =
      spec.strata > 0 ? spec.strata : kBufferBlocks * spec.runs_per_block;
  buffers_ = (runs + runs_in_buffer - 1) / runs_in_buffer;
}

void BlockShuffle::take_run(int64_t run) {
  member_rows_.add(members_.emplace_back(rows_of_run_(run)).size());
}

void BlockShuffle::take_strata() {
  // A stratum has a run for each shuffle buffer, but for the last one, which may lack some.
  for (int64_t first = 0; first < runs_; first += buffers_) {
    const int64_t run = first + permuted(buffer_, buffers_, kernels::random_stream(key_, first));
    if (run < runs_) take_run(run);
  }
}

void BlockShuffle::take_blocks() {
  const int64_t parts = spec_.runs_per_block, blocks = runs_ / parts;
  const Range places = Range{0, blocks}.part(buffer_, buffers_);
  for (int64_t place = places.begin; place < places.end; ++place) {
    const int64_t block = permuted(place, blocks, key_);
    for (int64_t part = 0; part < parts; ++part) take_run(block * parts + part);
  }
}

int64_t BlockShuffle::load(int64_t buffer) {
  buffer_ = buffer;
  members_.clear();
  member_rows_ = {};
  if (spec_.strata > 0) {
    take_strata();
  } else {
    take_blocks();
  }
  return member_rows_.total();
}

void BlockShuffle::step_forward() { indices_ = {indices_.end, indices_.end + load(buffer_ + 1)}; }

void BlockShuffle::step_back() { indices_ = {indices_.begin - load(buffer_ - 1), indices_.begin}; }

void BlockShuffle::move_to(int64_t index, uint64_t key) {
  if (key != key_) {
    key_ = key;
    const bool is_early = index < rows_ / 2;
    buffer_ = is_early ? -1 : buffers_;
    indices_ = is_early ? Range{0, 0} : Range{rows_, rows_};
  }
  while (index >= indices_.end) step_forward();
  while (index < indices_.begin) step_back();
}

Range BlockShuffle::buffer_of(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  return indices_;
}

std::vector<Range> BlockShuffle::runs_in_buffer_of(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  return members_;
}

int64_t BlockShuffle::permuted_row(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  const auto [member, place] = member_rows_.locate(
      permuted(index - indices_.begin, indices_.size(), kernels::random_stream(~key, buffer_)));
  return members_[member].begin + place;
}

}  // namespace meshc::runtime
