#include "runtime/data/recipes/padded_rows.h"

#include <algorithm>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/side_columns.h"

namespace meshc::runtime {

PaddedRows::PaddedRows(TableReader& reader, DataContext& context)
    : reader_(reader), context_(context), copier_(reader, context) {
  const std::vector<Input>& inputs = context.inputs;
  if (context.task() == Role::Task::none) return;
  tokens_ = reader.choose(inputs[input_for(inputs, Role::Part::tokens)]);
  const int mask = input_for(inputs, Role::Part::mask);
  if (mask >= 0) {
    mask_ = reader.choose_if_present(inputs[mask]);
  } else if (reader.has(kMaskColumn) &&
             std::ranges::count(inputs, kMaskColumn, &Input::name) == 0) {
    mask_ = reader.choose(kMaskColumn, nullptr);
    drops_hidden_ = true;
  }
  const Input& labels = inputs[input_for(inputs, Role::Part::labels)];
  if (!reader.offers(labels) && !labels.repeats.empty()) {
    // They get here without a column only beside other inputs, or beside a loss mask.
    labels_ = loss_masks_of(reader, context).empty()
                  ? tokens_
                  : reader.choose(*reader.input(tokens_), labels);
  } else if (reader.offers(labels) || context.pass != Pass::prediction) {
    labels_ = reader.choose(labels);
  } else {
    context.lacks_labels = true;
    context.note_once(labels.name,
                      fmt::format("{} has no column '{}', so only the first token of each target "
                                  "is predicted",
                                  reader.path(), labels.name));
  }
}

int64_t PaddedRows::count(const Row& row) const {
  if (copier_.lacks_others(row) || loses_its_labels(row)) return 0;
  if (tokens_ == kAbsent) return 1;
  if (row.cells[tokens_].empty() || is_all_hidden(row, mask_)) return 0;
  return has_labels(row) || context_.pass == Pass::prediction ? 1 : 0;
}

bool PaddedRows::loses_its_labels(const Row& row) const {
  Truncation truncation = copier_.truncation_of(row);
  if (truncation.applies() && has_labels(row) && !row.cells[tokens_].empty()) {
    check_lengths(row);
    truncation.add(shown(row, labels_),
                   context_.inputs[input_for(context_.inputs, Role::Part::labels)]);
  }
  return truncation.cuts_off_all_labels();
}

void PaddedRows::make(const Row& row, int64_t /*index*/, uint64_t /*key*/, Example& example) const {
  copier_.copy_others(row, example);
  if (tokens_ == kAbsent) return;
  check_lengths(row);
  const Values mask = mask_ == kAbsent || drops_hidden_ ? Values() : row.cells[mask_];
  copier_.copy_tokens(tokens_, row, shown(row, tokens_), mask, example);
  const int labels = input_for(context_.inputs, Role::Part::labels);
  if (has_labels(row)) {
    const Values values = shown(row, labels_);
    copier_.copy(labels, labels_, row, values, length_before(values, kNoLabel), example);
  } else if (context_.task() != Role::Task::documents) {
    // A decoder guesses where there is a label, and its first guess depends on none.
    example[labels][0] = 0;
  }
}

void PaddedRows::check_lengths(const Row& row) const {
  reader_.require_same_length(row, mask_, tokens_);
  if (context_.task() == Role::Task::documents && has_labels(row)) {
    reader_.require_same_length(row, labels_, tokens_);
  }
}

Values PaddedRows::shown(const Row& row, int field) const {
  if (!drops_hidden_) return row.cells[field];
  shown_.clear();
  for (size_t i = 0; i < row.cells[field].size(); ++i) {
    if (row.cells[mask_][i] != 0) shown_.push_back(row.cells[field][i]);
  }
  return shown_;
}

std::unique_ptr<RowRecipe> padded_rows(TableReader& reader, DataContext& context) {
  return std::make_unique<PaddedRows>(reader, context);
}

}  // namespace meshc::runtime
