#include "runtime/data/shuffle/block_shuffle.h"

#include <algorithm>
#include <utility>

#include "runtime/data/shuffle/permutation.h"

namespace meshc::runtime {

Mixing stratified_mixing(int64_t example_values, int64_t row_values) {
  // Reaching a run may cost a page of the file, which enough examples and values should share.
  constexpr int64_t kRunExamples = 16, kFewestRuns = 2, kMostRuns = 8;
  const int64_t runs = std::clamp(
      kBlockValues / kRunExamples / std::max<int64_t>(example_values, 1), kFewestRuns, kMostRuns);
  // A run holds whole rows.
  const int64_t run_values = std::max(kBlockValues / runs, row_values);
  return {.runs_per_block = runs, .strata = std::max(kMixedValues / run_values, kMixedBlocks)};
}

BlockShuffle::BlockShuffle(int64_t rows, int64_t runs, Mixing mixing,
                           std::function<Range(int64_t)> rows_of_run)
    : rows_(rows), runs_(runs), mixing_(mixing), rows_of_run_(std::move(rows_of_run)) {
  const int64_t mixed = mixing.strata > 0 ? mixing.strata : kMixedBlocks * mixing.runs_per_block;
  mixtures_ = (runs + mixed - 1) / mixed;
}

void BlockShuffle::take_run(int64_t run) {
  member_rows_.add(members_.emplace_back(rows_of_run_(run)).size());
}

void BlockShuffle::take_strata() {
  // A stratum has a run for each mixture, but for the last one, which may lack some.
  for (int64_t first = 0; first < runs_; first += mixtures_) {
    const int64_t run = first + permuted(mixture_, mixtures_, kernels::random_stream(key_, first));
    if (run < runs_) take_run(run);
  }
}

void BlockShuffle::take_blocks() {
  const int64_t parts = mixing_.runs_per_block, blocks = runs_ / parts;
  const Range places = Range{0, blocks}.part(mixture_, mixtures_);
  for (int64_t place = places.begin; place < places.end; ++place) {
    const int64_t block = permuted(place, blocks, key_);
    for (int64_t part = 0; part < parts; ++part) take_run(block * parts + part);
  }
}

int64_t BlockShuffle::load(int64_t mixture) {
  mixture_ = mixture;
  members_.clear();
  member_rows_ = {};
  if (mixing_.strata > 0) {
    take_strata();
  } else {
    take_blocks();
  }
  return member_rows_.total();
}

void BlockShuffle::step_forward() { indices_ = {indices_.end, indices_.end + load(mixture_ + 1)}; }

void BlockShuffle::step_back() { indices_ = {indices_.begin - load(mixture_ - 1), indices_.begin}; }

void BlockShuffle::move_to(int64_t index, uint64_t key) {
  if (key != key_) {
    key_ = key;
    const bool is_early = index < rows_ / 2;
    mixture_ = is_early ? -1 : mixtures_;
    indices_ = is_early ? Range{0, 0} : Range{rows_, rows_};
  }
  while (index >= indices_.end) step_forward();
  while (index < indices_.begin) step_back();
}

Range BlockShuffle::mixture_of(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  return indices_;
}

std::vector<Range> BlockShuffle::runs_mixed_with(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  return members_;
}

int64_t BlockShuffle::permuted_row(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  const auto [member, place] = member_rows_.locate(
      permuted(index - indices_.begin, indices_.size(), kernels::random_stream(~key, mixture_)));
  return members_[member].begin + place;
}

}  // namespace meshc::runtime
