// Examples for a build with --pack: a document, a piece of one, or a row that is packed already,
// each alone in a row and with its positions.
#include <algorithm>
#include <numeric>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/padded_rows.h"

namespace meshc::runtime {
namespace {

class DocumentRows final : public PaddedRows {
 public:
  DocumentRows(TableReader& reader, DataContext& context)
      : PaddedRows(reader, context),
        positions_input_(input_for(context.inputs, Role::Part::positions)),
        labels_input_(input_for(context.inputs, Role::Part::labels)),
        length_(row_length(context.inputs[positions_input_])) {
    if (const int other = input_for(context.inputs, Role::Part::other); other >= 0) {
      fail("documents that share a row cannot share its input '{}'; rebuild without --pack",
           context.inputs[other].name);
    }
    const Input& positions = context.inputs[positions_input_];
    if (reader.offers(positions)) {
      positions_ = reader.choose(context.options.column_for(positions), nullptr);
    } else if (reader.has(kSequenceLengths)) {
      lengths_ = reader.choose(kSequenceLengths, nullptr);
    }
    cuts_ = labels_ == tokens_ && !is_packed() && context.packs();
  }

  int64_t count(const Row& row) const override {
    if (PaddedRows::count(row) == 0) return 0;
    check_lengths(row);
    return cuts_ ? (std::ssize(shown(row, tokens_)) + length_ - 1) / length_ : 1;
  }

  int64_t examples_to_check(const Row& /*row*/) const override { return 1; }

  int64_t length_of(const Row& row, int64_t index) const override {
    return is_packed() ? kWholeRow : std::ssize(piece(row, index));
  }

  void make(const Row& row, int64_t index, uint64_t key, Example& example) const override {
    std::vector<int32_t>& labels = example[labels_input_];
    if (cuts_) {
      const Values tokens = piece(row, index);
      std::ranges::copy(tokens, example[input_for(context_.inputs, Role::Part::tokens)].begin());
      std::ranges::copy(tokens, labels.begin());
    } else {
      PaddedRows::make(row, index, key, example);
    }
    const auto positions = std::span(example[positions_input_]).first(piece(row, index).size());
    if (positions_ != kAbsent) {
      copy_positions(row, positions);
    } else if (lengths_ != kAbsent) {
      count_positions(row, positions);
    } else {
      std::iota(positions.begin(), positions.end(), 0);
    }
    // Else the end of one document would be taught the start of the next.
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] == 0) labels[i] = kNoLabel;
    }
  }

 private:
  bool is_packed() const { return positions_ != kAbsent || lengths_ != kAbsent; }

  Values piece(const Row& row, int64_t index) const {
    const Values rest = shown(row, tokens_).subspan(index * length_);
    return rest.first(std::min(std::ssize(rest), length_));
  }

  void copy_positions(const Row& row, std::span<int32_t> out) const {
    reader_.require_same_length(row, positions_, tokens_);
    const Input& input = context_.inputs[positions_input_];
    const Values given = shown(row, positions_);
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = given[i];
      if (given[i] >= input.indexed_size) {
        reader_.refuse(positions_,
                       fmt::format("holds {} in row {}, but positions lie below {}={}", given[i],
                                   row.number, input.indexed_name, input.indexed_size));
      }
      if (i > 0 && given[i] != 0 && given[i] <= given[i - 1]) {
        reader_.refuse(
            positions_,
            fmt::format("goes from {} to {} in row {}; start each document, and pad, with 0",
                        given[i - 1], given[i], row.number));
      }
    }
  }

  void count_positions(const Row& row, std::span<int32_t> out) const {
    const Values lengths = row.cells[lengths_];
    const int64_t sum = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    if (const int64_t tokens = std::ssize(shown(row, tokens_)); sum != tokens) {
      reader_.refuse(lengths_, fmt::format("adds up to {} in row {}, which has {} tokens", sum,
                                           row.number, tokens));
    }
    for (const int32_t length : lengths) {
      const auto own = out.first(std::min<size_t>(length, out.size()));
      std::iota(own.begin(), own.end(), 0);
      out = out.subspan(own.size());
    }
  }

  int positions_input_, labels_input_;
  int64_t length_;
  int positions_ = kAbsent, lengths_ = kAbsent;  ///< Fields.
  /// Whether a long row gives several examples. Labels of its own make it one.
  bool cuts_ = false;
};

}  // namespace

std::unique_ptr<RowRecipe> document_rows(TableReader& reader, DataContext& context) {
  return std::make_unique<DocumentRows>(reader, context);
}

}  // namespace meshc::runtime
