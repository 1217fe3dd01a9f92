#include "runtime/data/recipes/row_copier.h"

#include <algorithm>

#include "runtime/base/messages.h"
#include "runtime/data/sources/valid_values.h"

namespace meshc::runtime {

int64_t length_before(Values values, int32_t padding) {
  int64_t length = std::ssize(values);
  while (length > 0 && values[length - 1] == padding) --length;
  return length;
}

bool is_all_hidden(const Row& row, int mask) {
  return mask != kAbsent && !row.cells[mask].empty() && length_before(row.cells[mask], 0) == 0;
}

void Truncation::add(Values labels, const Input& input) {
  for (int64_t position = 0; applies_ && position < std::ssize(labels); ++position) {
    if (labels[position] != kNoLabel) add_label(position, input);
  }
}

void Truncation::add_label(int64_t position, const Input& input) {
  if (row_shape(input).size() == 1 && position >= input.shape.back().size) {
    has_cut_label_ = true;
  } else if (position > 0 || input.repeats.empty()) {
    // Labels that repeat the tokens are guessed from those before, and the first has none.
    has_kept_label_ = true;
  }
}

RowCopier::RowCopier(TableReader& reader, const DataContext& context)
    : reader_(&reader), context_(&context), fields_(context.inputs.size(), kAbsent) {
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Input& input = context.inputs[i];
    if (input.role.part != Role::Part::other || !context.options.reads(input)) continue;
    const bool is_optional =
        !input.repeats.empty() || (input.is_label && context.pass == Pass::prediction);
    if (reader.offers(input) || !is_optional) {
      fields_[i] = reader.choose(input);
    } else if (!input.repeats.empty()) {
      const Input& original = *std::ranges::find(context.inputs, input.repeats, &Input::name);
      fields_[i] = reader.choose(original, input);
    }
  }
}

bool RowCopier::lacks_others(const Row& row) const {
  for (size_t input = 0; input < fields_.size(); ++input) {
    if (fields_[input] == kAbsent || !row.cells[fields_[input]].empty()) continue;
    if (context_->pass != Pass::prediction || !context_->inputs[input].is_label) return true;
  }
  return false;
}

Truncation RowCopier::truncation_of(const Row& row) const {
  Truncation truncation(*context_);
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Input& input = context_->inputs[i];
    if (fields_[i] != kAbsent && input.is_label) truncation.add(row.cells[fields_[i]], input);
  }
  return truncation;
}

void RowCopier::copy_others(const Row& row, Example& example) const {
  for (int input = 0; input < std::ssize(fields_); ++input) {
    if (fields_[input] != kAbsent) copy(input, fields_[input], row, example);
  }
}

void RowCopier::copy(int input, int field, const Row& row, Values values, int64_t used,
                     Example& example) const {
  const Input& wanted = context_->inputs[input];
  const int64_t room = std::ssize(example[input]);
  const bool is_sequence = row_shape(wanted).size() == 1;
  if (used > room && is_sequence && !context_->options.truncate) {
    reader_->refuse(field,
                    fmt::format("has {0} values in row {1}, over {2}={3}; pass --truncate, or "
                                "rebuild with --set {2}={0} or more",
                                used, row.number, wanted.shape.back().name, room));
  }
  const bool pads = wanted.role.pads || wanted.is_label || wanted.role.task != Role::Task::none;
  if ((used > room && !is_sequence) || (std::ssize(values) < room && !pads)) {
    reader_->refuse(field, fmt::format("has {} values in row {}, but input '{}' takes {}{}",
                                       values.size(), row.number, wanted.name, room,
                                       used > room ? "" : "; m.pad_rows lets a model take fewer"));
  }
  std::copy_n(values.begin(), std::min(std::ssize(values), room), example[input].begin());
  check_label_count(input, field, row, example);
}

void RowCopier::copy(int input, int field, const Row& row, Example& example) const {
  const Values values = row.cells[field];
  const bool is_label = context_->inputs[input].is_label;
  copy(input, field, row, values, is_label ? length_before(values, kNoLabel) : std::ssize(values),
       example);
}

void RowCopier::copy_tokens(int field, const Row& row, Values tokens, Values mask,
                            Example& example) const {
  const std::vector<Input>& inputs = context_->inputs;
  copy(input_for(inputs, Role::Part::tokens), field, row, tokens,
       mask.empty() ? std::ssize(tokens) : length_before(mask, 0), example);
  const int input = input_for(inputs, Role::Part::mask);
  if (input < 0) return;
  for (size_t i = 0; i < std::min(tokens.size(), example[input].size()); ++i) {
    example[input][i] = mask.empty() ? 1 : mask[i];
  }
}

void RowCopier::check_label_count(int input, int field, const Row& row,
                                  const Example& example) const {
  const Input& labels = context_->inputs[input];
  if (labels.limited_by.empty()) return;
  const int64_t count = std::ssize(example[input]) - std::ranges::count(example[input], kNoLabel);
  if (count > labels.most_labels)
    reader_->refuse(field, too_many_labels(labels, count, row.number));
}

}  // namespace meshc::runtime
