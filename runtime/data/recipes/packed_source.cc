// Consecutive examples form groups, each of which is packed by itself and is one run of a shuffle.
// Only where the groups start is kept, and a group is packed again when it is read. All of this is
// part of the order of the rows, on which checkpoints rely.
#include "runtime/data/recipes/packed_source.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "kernels/random.h"
#include "runtime/base/messages.h"
#include "runtime/data/tables/run_cache.h"

namespace meshc::runtime {
namespace {

int64_t packed_length(const std::vector<Input>& inputs) {
  return row_length(inputs[input_for(inputs, Role::Part::positions)]);
}

/// A group leaves about half a row empty.
int64_t tokens_in_group(int64_t length) {
  constexpr int64_t kFewestRows = 32;
  return std::max(kFewestRows * length, kBlockValues / 2);
}

struct Placement {
  int32_t row, example, length;  ///< The first two count from the group's start.
};

class PackedSource final : public Source {
 public:
  PackedSource(std::unique_ptr<Source> examples, const std::vector<Input>& inputs, bool keeps_order)
      : examples_(std::move(examples)),
        inputs_(inputs),
        length_(packed_length(inputs)),
        keeps_order_(keeps_order) {
    int64_t tokens = 0;
    while (grouped_.total() < examples_->rows()) {
      const std::vector<Placement> group = pack_group(grouped_.total());
      grouped_.add(std::ssize(group));
      rows_.add(group.back().row + 1);
      for (const Placement& placed : group) tokens += placed.length;
    }
    if (tokens == 0) return;
    note("packed {} examples into {} rows, which are {}% full", grouped_.total(), rows_.total(),
         100 * tokens / (rows_.total() * length_));
  }

  int64_t rows() const override { return rows_.total(); }

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    auto* values = static_cast<int32_t*>(out);
    std::fill_n(values, count, inputs_[input].is_label ? kNoLabel : 0);
    int64_t start = 0;
    for_each_in(sample.row, [&](int64_t example, int64_t length) {
      const int64_t begin = std::max(start, first), end = std::min(start + length, first + count);
      if (begin < end) {
        examples_->read(input, {example, kernels::random_stream(sample.key, example)},
                        begin - start, end - begin, values + (begin - first));
      }
      start += length;
    });
  }

  int64_t file_row(int64_t row) const override {
    int64_t first = INT64_MAX;
    for_each_in(row,
                [&](int64_t example, int64_t /*length*/) { first = std::min(first, example); });
    return examples_->file_row(first);
  }
  int64_t file_rows() const override { return examples_->file_rows(); }

  Access access() const override { return Access::by_blocks; }
  int64_t runs() const override { return rows_.parts(); }
  int64_t first_row_of(int64_t run) const override { return rows_.before(run); }

 private:
  /// Enough for a shuffle buffer of examples of a few dozen tokens.
  static constexpr int64_t kKeptValues = 1 << 19;

  /// Sorted by row.
  std::vector<Placement> pack_group(int64_t first) const {
    std::vector<Placement> group;
    int64_t tokens = 0, room = 0;
    int32_t row = -1;
    for (int32_t example = 0; first + example < examples_->rows(); ++example) {
      const int64_t length = std::min(examples_->length_of(first + example), length_);
      if (length > room) {
        if (tokens >= tokens_in_group(length_)) break;
        ++row;
        room = length_;
      }
      group.push_back({row, example, static_cast<int32_t>(length)});
      room -= length;
      tokens += length;
    }
    if (!keeps_order_) fit_best(group);
    return group;
  }

  void fit_best(std::vector<Placement>& group) const {
    std::ranges::sort(group, {},
                      [](Placement placed) { return std::pair{-placed.length, placed.example}; });
    std::multimap<int64_t, int32_t> rows_by_room;
    for (Placement& placed : group) {
      auto best = rows_by_room.lower_bound(placed.length);
      if (best == rows_by_room.end()) best = rows_by_room.emplace(length_, rows_by_room.size());
      placed.row = best->second;
      rows_by_room.emplace(best->first - placed.length, placed.row);
      rows_by_room.erase(best);
    }
    std::ranges::sort(group, {},
                      [](Placement placed) { return std::pair{placed.row, placed.example}; });
  }

  /// A plan says where each row's examples start in it, and where the last row's end. Each example
  /// then has its number and its length.
  void write_plan(int64_t group, std::vector<int32_t>& plan) const {
    const std::vector<Placement> placements = pack_group(grouped_.before(group));
    plan.resize(placements.back().row + 2);
    plan[0] = static_cast<int32_t>(plan.size());
    for (const Placement& placed : placements) {
      plan.insert(plan.end(), {placed.example, placed.length});
      plan[placed.row + 1] = static_cast<int32_t>(plan.size());
    }
  }

  template <class Visit>
  void for_each_in(int64_t row, const Visit& visit) const {
    const std::lock_guard lock(mutex_);
    const RunningTotals::Place place = rows_.locate(row);
    const auto write = [&](std::vector<int32_t>& plan) { write_plan(place.part, plan); };
    const int32_t* plan = plans_.get(*this, place.part, std::cref(write));
    for (int32_t at = plan[place.index]; at < plan[place.index + 1]; at += 2) {
      visit(grouped_.before(place.part) + plan[at], plan[at + 1]);
    }
  }

  std::unique_ptr<Source> examples_;
  const std::vector<Input>& inputs_;
  int64_t length_;
  bool keeps_order_;
  RunningTotals grouped_, rows_;  ///< The examples and the rows of each group.
  mutable std::mutex mutex_;
  mutable RunCache plans_{kKeptValues};
};

}  // namespace

std::unique_ptr<Source> pack_rows(std::unique_ptr<Source> examples,
                                  const std::vector<Input>& inputs, bool keeps_order) {
  return std::make_unique<PackedSource>(std::move(examples), inputs, keeps_order);
}

ShuffleSpec packed_shuffle_spec(const std::vector<Input>& inputs) {
  // A token may have a label, and a group's ends lie within runs that are decoded whole.
  constexpr int64_t kValuesPerToken = 3;
  const int64_t group_values = kValuesPerToken * tokens_in_group(packed_length(inputs));
  return {.runs_per_block = 1, .strata = std::max(kBufferValues / group_values, kBufferBlocks)};
}

}  // namespace meshc::runtime
