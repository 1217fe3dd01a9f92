#include "runtime/data/block_shuffle.h"

#include <utility>

#include "runtime/data/permutation.h"

namespace meshc::runtime {

BlockShuffle::BlockShuffle(int64_t rows, int64_t blocks,
                           std::function<Range(int64_t)> rows_of_block)
    : rows_(rows),
      blocks_(blocks),
      mixtures_((blocks + kMixedBlocks - 1) / kMixedBlocks),
      rows_of_block_(std::move(rows_of_block)) {}

int64_t BlockShuffle::load(int64_t mixture) {
  mixture_ = mixture;
  members_.clear();
  const Range places = Range{0, blocks_}.part(mixture, mixtures_);
  int64_t rows = 0;
  for (int64_t place = places.begin; place < places.end; ++place) {
    rows += members_.emplace_back(rows_of_block_(permuted(place, blocks_, key_))).size();
  }
  return rows;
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

int64_t BlockShuffle::permuted_row(int64_t index, uint64_t key) {
  const std::lock_guard lock(mutex_);
  move_to(index, key);
  int64_t place =
      permuted(index - indices_.begin, indices_.size(), kernels::random_stream(~key, mixture_));
  auto member = members_.begin();
  while (place >= member->size()) place -= member++->size();
  return member->begin + place;
}

}  // namespace meshc::runtime
