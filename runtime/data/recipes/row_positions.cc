#include "runtime/data/recipes/row_positions.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/messages.h"

namespace meshc::runtime {

RowPositions::RowPositions(TableReader& reader, const DataContext& context)
    : reader_(reader), input_(input_for(context.inputs, Role::Part::positions)) {
  if (const int other = input_for(context.inputs, Role::Part::other); other >= 0) {
    fail("documents that share a row cannot share its input '{}'; rebuild without --pack",
         context.inputs[other].name);
  }
  const Input& positions = context.inputs[input_];
  if (reader.offers(positions)) {
    positions_ = reader.choose(context.options.column_for(positions), nullptr);
  } else if (reader.has(kSequenceLengths)) {
    lengths_ = reader.choose(kSequenceLengths, nullptr);
  }
}

std::span<const int32_t> RowPositions::write(const Row& row, Values given, int64_t tokens,
                                             Example& example) const {
  const auto out = std::span(example[input_]).first(std::min(tokens, std::ssize(example[input_])));
  if (positions_ != kAbsent) {
    copy(row, given, out);
    if (std::ranges::max(out) >= std::ssize(example[input_])) {
      reader_.refuse(positions_,
                     fmt::format("holds {} in row {}, but positions lie below the length, {}",
                                 std::ranges::max(out), row.number, example[input_].size()));
    }
  } else if (lengths_ != kAbsent) {
    count(row, tokens, out);
  } else {
    std::iota(out.begin(), out.end(), 0);
  }
  return out;
}

/// A position also says how far back a token's document goes, so none may be skipped.
void RowPositions::copy(const Row& row, Values given, std::span<int32_t> out) const {
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = given[i];
    if (i == 0 || given[i] == 0 || given[i] == int64_t{given[i - 1]} + 1) continue;
    reader_.refuse(
        positions_,
        fmt::format(
            "goes from {} to {} in row {}; count up by 1, and start each document, and pad, with 0",
            given[i - 1], given[i], row.number));
  }
}

void RowPositions::count(const Row& row, int64_t tokens, std::span<int32_t> out) const {
  const Values lengths = row.cells[lengths_];
  if (const int64_t sum = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
      sum != tokens) {
    reader_.refuse(lengths_, fmt::format("adds up to {} in row {}, which has {} tokens", sum,
                                         row.number, tokens));
  }
  for (const int32_t length : lengths) {
    const auto own = out.first(std::min<size_t>(length, out.size()));
    std::iota(own.begin(), own.end(), 0);
    out = out.subspan(own.size());
  }
}

}  // namespace meshc::runtime
