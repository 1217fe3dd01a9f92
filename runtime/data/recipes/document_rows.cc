// Examples for a build with --pack: a document, a piece of one, or a row that is packed already,
// each alone in a row and with its positions.
#include <algorithm>

#include "runtime/data/recipes/padded_rows.h"
#include "runtime/data/recipes/row_positions.h"

namespace meshc::runtime {
namespace {

class DocumentRows final : public PaddedRows {
 public:
  DocumentRows(TableReader& reader, DataContext& context)
      : PaddedRows(reader, context),
        positions_(reader, context),
        labels_input_(input_for(context.inputs, Role::Part::labels)),
        length_(row_length(context.inputs[labels_input_])),
        cuts_(labels_ == tokens_ && !positions_.are_given() && context.packs()) {}

  int64_t count(const Row& row) const override {
    if (PaddedRows::count(row) == 0) return 0;
    check_lengths(row);
    return cuts_ ? (std::ssize(shown(row, tokens_)) + length_ - 1) / length_ : 1;
  }

  int64_t examples_to_check(const Row& /*row*/) const override { return 1; }

  int64_t length_of(const Row& row, int64_t index) const override {
    return positions_.are_given() ? kWholeRow : std::ssize(piece(row, index));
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
    const int field = positions_.field();
    reader_.require_same_length(row, field, tokens_);
    const auto positions =
        positions_.write(row, field == kAbsent ? Values() : shown(row, field),
                         std::ssize(cuts_ ? piece(row, index) : shown(row, tokens_)), example);
    // Else the end of one document would be taught the start of the next.
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] == 0) labels[i] = kNoLabel;
    }
  }

 private:
  Values piece(const Row& row, int64_t index) const {
    const Values rest = shown(row, tokens_).subspan(index * length_);
    return rest.first(std::min(std::ssize(rest), length_));
  }

  RowPositions positions_;
  int labels_input_;
  int64_t length_;
  /// Whether a long row gives several examples. Labels of its own make it one.
  bool cuts_;
};

}  // namespace

std::unique_ptr<RowRecipe> document_rows(TableReader& reader, DataContext& context) {
  return std::make_unique<DocumentRows>(reader, context);
}

}  // namespace meshc::runtime
