// Online softmax: each query keeps its largest score so far, and sums relative to that score, which
// are rescaled when a later tile of keys raises it.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/attention_entry.h"
#include "kernels/cpu/simd/key_tile.h"

namespace meshc::kernels::cpu {
namespace MESHC_SIMD {
namespace {

/// Rows of the scratch buffers are numbered from the query `begin`.
class Forward {
 public:
  Forward(const AttentionEntry& entry, int64_t begin, int64_t end, const AttentionScratch& scratch)
      : entry_(entry),
        shape_(entry.shape),
        scratch_(scratch),
        begin_(begin),
        rows_(end - begin),
        q_(pack_left(entry.q.part(begin, rows_), scratch.q)),
        p_{scratch.p, kKeyTile},
        sums_{scratch.out, room_for(shape_.value_depth)},
        totals_{scratch.totals, kLanes} {}

  void run(Elements out, float* lse) const {
    const TileScope tiles;
    std::fill(sums_[0], sums_[rows_], 0.0F);
    std::fill(totals_[0], totals_[rows_], 0.0F);
    // Finite, so that a hidden key's -infinity minus it is not NaN.
    std::fill_n(scratch_.largest, rows_, std::numeric_limits<float>::lowest());
    for (int64_t start = 0; start < shape_.keys; start += kKeyTile) {
      accumulate(KeyTile(entry_, start, scratch_));
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const float logsumexp = normalize(row);
      if (lse != nullptr) lse[(begin_ + row) * shape_.lse.query] = logsumexp;
    }
    write_rows(sums_.read_only(), rows_, shape_.value_depth,
               Destination{{out, shape_.out.query}}.from(begin_));
  }

 private:
  void accumulate(KeyTile tile) const {
    const auto [first, end] = tile.queries_seeing(begin_, begin_ + rows_);
    const int64_t first_row = first - begin_, end_row = end - begin_;
    if (first_row >= end_row) return;
    tile.pack_keys();
    const Tile v = pack_right(tile.v().transposed(), scratch_.v);
    for (int64_t row = first_row; row < end_row; row += kBlockRows) {
      // Only the last strip may be short, since AMX adds to whole tiles of rows.
      const int64_t rows = std::min(kBlockRows, rows_ - row);
      const int64_t keys = tile.keys_seen_by(begin_ + row + rows - 1);
      tile.score(begin_ + row, rows, keys, q_.from(row), p_);
      // Separate loops let the processor overlap the rows' long chains of dependent steps.
      for (int64_t i = 0; i < rows; ++i) raise_largest(row + i, keys, p_[i]);
      for (int64_t i = 0; i < rows; ++i) exponentiate(row + i, keys, p_[i]);
      if (tile.has_dropout()) {
        for (int64_t i = 0; i < rows; ++i) drop(tile, row + i, keys, p_[i]);
      }
      const LeftFactor p = as_left({{p_.data}, rows, keys, p_.stride, 1}, scratch_.weights);
      multiply_strip<Update::add>(rows, shape_.value_depth, keys, p, v, sums_.from(row));
    }
  }

  void raise_largest(int64_t row, int64_t keys, const float* scores) const {
    const float before = scratch_.largest[row];
    Vector lanes = broadcast(before);
    for (int64_t j = 0; j < keys; j += kLanes) lanes = kLarger(load(scores + j), lanes);
    const float after = reduce_lanes(lanes, kLarger);
    scratch_.largest[row] = after;
    const Vector factor = exp(broadcast(before - after));
    store(totals_[row], factor * load(totals_[row]));
    for (float *sum = sums_[row], *end = sums_[row + 1]; sum != end; sum += kLanes) {
      store(sum, factor * load(sum));
    }
  }

  void exponentiate(int64_t row, int64_t keys, float* scores) const {
    const float largest = scratch_.largest[row];
    Vector total = load(totals_[row]);
    for (int64_t j = 0; j < keys; j += kLanes) {
      const Vector weight = exp(load(scores + j) - largest);
      store(scores + j, weight);
      total += weight;
    }
    store(totals_[row], total);
  }

  void drop(const KeyTile& tile, int64_t row, int64_t keys, float* weights) const {
    float factors[kKeyTile];
    tile.draw_dropout(begin_ + row, keys, factors);
    for (int64_t j = 0; j < keys; j += kLanes) {
      store(weights + j, load(weights + j) * load(factors + j));
    }
  }

  /// Turns the row's sums into its result, and returns its logsumexp.
  float normalize(int64_t row) const {
    const float total = reduce_lanes(load(totals_[row]), kSum);
    scale_rows(sums_.from(row), 1, shape_.value_depth, total == 0 ? 0 : 1 / total);
    return total == 0 ? -kInfinity : scratch_.largest[row] + logf(total);
  }

  const AttentionEntry& entry_;
  const Attention& shape_;
  const AttentionScratch& scratch_;
  int64_t begin_, rows_;
  LeftFactor q_;
  Tile p_, sums_, totals_;
};

}  // namespace
}  // namespace MESHC_SIMD

template <>
void attend<InstructionSet::MESHC_SIMD>(const AttentionEntry& entry, int64_t begin, int64_t end,
                                        Elements out, float* lse, const AttentionScratch& scratch) {
  MESHC_SIMD::Forward(entry, begin, end, scratch).run(out, lse);
}

}  // namespace meshc::kernels::cpu
