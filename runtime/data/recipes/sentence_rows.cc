// Rows that are pairs of sentences already. Their labels lie along the tokens, are listed by
// position, are drawn, or are what is to be predicted. A packed row holds several examples.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "runtime/base/messages.h"
#include "runtime/base/tensors/range.h"
#include "runtime/data/recipes/masking.h"
#include "runtime/data/recipes/recipe.h"
#include "runtime/data/recipes/row_copier.h"
#include "runtime/data/recipes/row_positions.h"

namespace meshc::runtime {
namespace {

using Part = Role::Part;

// The names in HDF5 shards.
constexpr const char* kMask = "input_mask";
constexpr const char* kSegments = "segment_ids";
constexpr const char* kIsRandom = "next_sentence_labels";
constexpr const char* kPositions = "masked_lm_positions";
constexpr const char* kLabelIds = "masked_lm_ids";
constexpr const char* kPackedLengths = "packed_input_len";
constexpr const char* kPackedLabelCounts = "packed_masked_lm_len";

class SentenceRows final : public RowRecipe {
 public:
  SentenceRows(TableReader& reader, DataContext& context)
      : reader_(reader),
        inputs_(context.inputs),
        workspace_(context.workspace),
        predicts_(context.pass == Pass::prediction),
        copier_(reader, context),
        tokens_(reader.choose(input(Part::tokens))),
        mask_(reader.choose_if_present(input(Part::mask), kMask)),
        segments_(reader.choose_if_present(input(Part::segments), kSegments)),
        is_random_(reader.choose_if_present(input(Part::is_random), kIsRandom)),
        labels_(reader.choose_if_present(input(Part::labels))) {
    if (labels_ == kAbsent && (reader.has(kPositions) || reader.has(kLabelIds))) {
      positions_ = reader.choose(kPositions, nullptr);
      label_ids_ = reader.choose(kLabelIds, &input(Part::labels));
    } else if (labels_ == kAbsent && !context.draws_no_labels()) {
      masking_.emplace(inputs_, context.tokenizer_for(reader));
      context.note_once(
          "drawn labels",
          fmt::format("{} has no column '{}', so tokens are masked and labels drawn; {}",
                      reader.path(), input(Part::labels).name,
                      reader.alternatives_for(input(Part::labels))));
    } else if (labels_ == kAbsent) {
      context.lacks_labels = true;
      if (!context.tokenizer) {
        context.note_once(
            "mask token",
            fmt::format("{} has no labels, so no token is predicted; give --tokenizer "
                        "DIR to predict those that are masked in it",
                        reader.path()));
      }
    }
    if (takes_packed_rows(inputs_)) places_.emplace(reader, context);
    if (predicts_ && context.tokenizer) {
      mask_token_ = context.tokenizer->id_of("mask_token", input(Part::tokens));
    }
    if (reader.has(kPackedLengths) || reader.has(kPackedLabelCounts)) {
      packed_lengths_ = reader.choose(kPackedLengths, nullptr);
      if (positions_ != kAbsent) packed_counts_ = reader.choose(kPackedLabelCounts, nullptr);
    }
    if (is_random_ == kAbsent && !predicts_) {
      const Input& absent = input(Part::is_random);
      context.note_once(absent.name,
                        fmt::format("{} has no column '{}', so that loss counts nothing; {}",
                                    reader.path(), absent.name, reader.alternatives_for(absent)));
    }
  }

  int64_t count(const Row& row) const override {
    if (is_empty(row, tokens_) || is_all_hidden(row, mask_) || copier_.lacks_others(row)) return 0;
    if (!predicts_ && (is_empty(row, labels_) || is_empty(row, is_random_))) return 0;
    if (packed_lengths_ != kAbsent) require_sum(row, packed_lengths_, tokens_);
    int64_t examples = 0;
    for (int64_t index = 0; index < sequences_in(row); ++index) {
      if (is_example(row, index)) ++examples;
    }
    return examples;
  }

  bool loses_its_labels(const Row& row) const override {
    return !is_empty(row, tokens_) && sequences_in(row) > 0 && is_cut_off(row, 0);
  }

  /// An example takes at least the share of a row that it takes of the row's labels, so that those
  /// fit too. Any key draws equally many.
  int64_t length_of(const Row& row, int64_t number) const override {
    if (!places_ || places_->are_given()) return kWholeRow;
    Example& example = workspace_.blank_example();
    make(row, number, 0, example);
    const std::vector<int32_t>& labels = example[position(Part::labels)];
    const int64_t length =
        std::max(length_before(example[position(Part::mask)], 0), length_before(labels, kNoLabel));
    if (input(Part::labels).limited_by.empty()) return length;
    const int64_t count = std::ssize(labels) - std::ranges::count(labels, kNoLabel),
                  most = input(Part::labels).most_labels;
    return std::max(length, ((count * std::ssize(labels)) + most - 1) / most);
  }

  void make(const Row& row, int64_t number, uint64_t key, Example& example) const override {
    const int labels = is_empty(row, labels_) ? kAbsent : labels_;
    for (const int field : {mask_, segments_, labels}) {
      reader_.require_same_length(row, field, tokens_);
    }
    const int64_t index = sequence_of(row, number);
    const Range own = part_of(row, packed_lengths_, tokens_, index);
    const auto cell = [&](int field) {
      return field == kAbsent ? Values() : row.cells[field].subspan(own.begin, own.size());
    };
    copier_.copy_others(row, example);
    copier_.copy_tokens(tokens_, row, cell(tokens_), cell(mask_), example);
    if (segments_ != kAbsent) {
      copier_.copy(position(Part::segments), segments_, row, cell(segments_), 0, example);
    }
    if (places_) {
      reader_.require_same_length(row, places_->field(), tokens_);
      places_->write(row, cell(places_->field()), own.size(), example);
    }
    if (is_random_ != kAbsent && !is_empty(row, is_random_)) fill_is_random(row, index, example);
    if (labels != kAbsent) {
      copier_.copy(position(Part::labels), labels_, row, cell(labels_),
                   length_before(cell(labels_), kNoLabel), example);
    } else if (masking_) {
      RandomStream random(key);
      masking_->apply(random, example);
    } else if (positions_ != kAbsent) {
      place_labels(row, index, own, example);
    } else if (mask_token_) {
      label_mask_tokens(row, example);
    }
  }

 private:
  int position(Part part) const { return input_for(inputs_, part); }
  const Input& input(Part part) const { return inputs_[position(part)]; }

  static bool is_empty(const Row& row, int field) {
    return field != kAbsent && row.cells[field].empty();
  }

  int64_t sequences_in(const Row& row) const {
    return packed_lengths_ == kAbsent ? 1 : std::ssize(row.cells[packed_lengths_]);
  }

  bool is_example(const Row& row, int64_t index) const {
    return part_of(row, packed_lengths_, tokens_, index).size() > 0 && !is_cut_off(row, index);
  }

  /// The place among a row's sequences of one of those that are examples.
  int64_t sequence_of(const Row& row, int64_t number) const {
    if (packed_lengths_ == kAbsent) return 0;
    int64_t index = 0;
    while (!is_example(row, index) || number-- > 0) ++index;
    return index;
  }

  /// Whether --truncate cuts off all of this sequence's labels.
  bool is_cut_off(const Row& row, int64_t index) const {
    Truncation truncation = copier_.truncation_of(row);
    if (!truncation.applies()) return false;
    if (is_random_ != kAbsent && index < std::ssize(row.cells[is_random_])) {
      truncation.add(row.cells[is_random_].subspan(index, 1), input(Part::is_random));
    }
    if (packed_lengths_ != kAbsent) require_sum(row, packed_lengths_, tokens_);
    const Range own = part_of(row, packed_lengths_, tokens_, index);
    if (labels_ != kAbsent && !is_empty(row, labels_)) {
      reader_.require_same_length(row, labels_, tokens_);
      truncation.add(row.cells[labels_].subspan(own.begin, own.size()), input(Part::labels));
    } else if (positions_ != kAbsent) {
      for (const int64_t place : row.cells[positions_]) {
        if (place == 0 || place < own.begin || place >= own.end) continue;
        truncation.add_label(place - own.begin, input(Part::labels));
      }
    }
    return truncation.cuts_off_all_labels();
  }

  /// A model guesses where there is a label, whatever its value.
  void label_mask_tokens(const Row& row, Example& example) const {
    const std::vector<int32_t>& tokens = example[position(Part::tokens)];
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] != mask_token_ || example[position(Part::mask)][i] == 0) continue;
      example[position(Part::labels)][i] = tokens[i];
    }
    copier_.check_label_count(position(Part::labels), tokens_, row, example);
  }

  void require_sum(const Row& row, int lengths, int field) const {
    const Values parts = row.cells[lengths];
    const int64_t sum = std::accumulate(parts.begin(), parts.end(), int64_t{0});
    if (sum == std::ssize(row.cells[field])) return;
    reader_.refuse(lengths,
                   fmt::format("adds up to {} in row {}, but '{}' has {} values", sum, row.number,
                               reader_.column(field).name, row.cells[field].size()));
  }

  /// Where one example's values lie in the cell of `field`.
  static Range part_of(const Row& row, int lengths, int field, int64_t index) {
    if (lengths == kAbsent) return {0, std::ssize(row.cells[field])};
    const Values parts = row.cells[lengths];
    const int64_t begin = std::accumulate(parts.begin(), parts.begin() + index, int64_t{0});
    return {begin, begin + parts[index]};
  }

  void fill_is_random(const Row& row, int64_t index, Example& example) const {
    const int input = position(Part::is_random);
    if (packed_lengths_ == kAbsent && places_) return label_first_tokens(row, example);
    if (packed_lengths_ == kAbsent) {
      copier_.copy(input, is_random_, row, example);
      return;
    }
    reader_.require_same_length(row, is_random_, packed_lengths_);
    example[input][0] = row.cells[is_random_][index];
  }

  void label_first_tokens(const Row& row, Example& example) const {
    const Values labels = row.cells[is_random_];
    const std::vector<int32_t>&places = example[position(Part::positions)],
          &mask = example[position(Part::mask)];
    size_t examples = 0;
    for (size_t i = 0; i < places.size(); ++i) {
      if (i > 0 && (places[i] != 0 || mask[i] == 0)) continue;
      if (examples < labels.size()) example[position(Part::is_random)][i] = labels[examples];
      ++examples;
    }
    const bool is_cut = row.cells[tokens_].size() > places.size();
    if (examples == labels.size() || (is_cut && examples < labels.size())) return;
    reader_.refuse(is_random_, fmt::format("has {} values in row {}, which holds {} examples; give "
                                           "one for each, and pad with an attention_mask of 0",
                                           labels.size(), row.number, examples));
  }

  /// Positions count from the start of the whole row, and 0 marks an unused slot.
  void place_labels(const Row& row, int64_t index, Range tokens, Example& example) const {
    reader_.require_same_length(row, label_ids_, positions_);
    reader_.require_same_length(row, packed_counts_, packed_lengths_);
    if (packed_counts_ != kAbsent) require_sum(row, packed_counts_, positions_);
    std::vector<int32_t>& labels = example[position(Part::labels)];
    const Range slots = part_of(row, packed_counts_, positions_, index);
    for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
      const int64_t place = row.cells[positions_][slot];
      if (place == 0) continue;
      if (place < tokens.begin || place >= tokens.end) {
        reader_.refuse(positions_, fmt::format("holds {} in row {}, outside its tokens at {} to {}",
                                               place, row.number, tokens.begin, tokens.end - 1));
      }
      if (place - tokens.begin >= std::ssize(labels)) continue;
      labels[place - tokens.begin] = row.cells[label_ids_][slot];
    }
    copier_.check_label_count(position(Part::labels), positions_, row, example);
  }

  const TableReader& reader_;
  const std::vector<Input>& inputs_;
  Workspace& workspace_;
  bool predicts_;
  RowCopier copier_;
  // Fields.
  int tokens_, mask_, segments_, is_random_, labels_;
  int positions_ = kAbsent, label_ids_ = kAbsent;
  int packed_lengths_ = kAbsent, packed_counts_ = kAbsent;
  std::optional<RowPositions> places_;  ///< Under --pack.
  std::optional<Masking> masking_;
  std::optional<int32_t> mask_token_;  ///< Only to predict.
};

}  // namespace

bool has_sentence_rows(const TableReader& reader, const DataContext& context) {
  const auto is_offered = [&](const Input& input) {
    return input.role.part != Part::tokens && reader.offers(input);
  };
  return std::ranges::any_of(context.inputs, is_offered) ||
         std::ranges::any_of(std::array{kMask, kSegments, kIsRandom, kPositions, kLabelIds},
                             [&](const char* name) { return reader.has(name); });
}

std::unique_ptr<RowRecipe> sentence_rows(TableReader& reader, DataContext& context) {
  if (context.packs() && !has_sentence_rows(reader, context)) {
    fail(
        "{} holds only tokens, and the pairs that are cut from them have no padding; rebuild "
        "without --pack",
        reader.path());
  }
  return std::make_unique<SentenceRows>(reader, context);
}

}  // namespace meshc::runtime
