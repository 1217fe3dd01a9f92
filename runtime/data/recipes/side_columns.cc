#include "runtime/data/recipes/side_columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/row_copier.h"

namespace meshc::runtime {
namespace {

constexpr std::array kLossMasks{"completion_mask", "assistant_masks", "assistant_mask",
                                "loss_mask"};
constexpr const char* kPositionIds = "position_ids";

float number_in(int32_t bits) { return std::bit_cast<float>(bits); }

bool is_read_by_an_input(const std::string& name, const DataContext& context) {
  return std::ranges::any_of(context.inputs, [&](const Input& input) {
    return input.name == name || context.options.column_for(input) == name;
  });
}

bool is_sequence_of_ids(const Input& input) {
  return input.type == Type::i32 && !input.is_label && !row_shape(input).empty();
}

class SideColumns {
 public:
  SideColumns(TableReader& reader, DataContext& context)
      : reader_(&reader), is_causal_(context.task() == Role::Task::documents) {
    for (int field = 0; field < reader.fields(); ++field) {
      const Input* input = reader.input(field);
      if (input == nullptr ? reader.column(field).name == kMaskColumn
                           : input->role.part == Role::Part::mask) {
        attention_ = field;
      } else if (input != nullptr && input->is_label && !row_shape(*input).empty() &&
                 input->role.part != Role::Part::is_random) {
        labels_.push_back(field);
      }
    }
    choose_masks(reader, context);
    const auto choose_if_present = [&](const char* name) {
      return reader.has(name) && is_side_column(name, context) ? reader.choose_auxiliary(name)
                                                               : kAbsent;
    };
    positions_ = choose_if_present(kPositionIds);
    lengths_ = choose_if_present(kSequenceLengths);
  }

  bool is_empty() const {
    return masks_.empty() && attention_ == kAbsent && positions_ == kAbsent && lengths_ == kAbsent;
  }

  void operator()(const Row& row, TableReader::Cells cells) const {
    refuse_packing(row);
    for (const int mask : masks_) {
      check_mask(row, mask);
      for (const int labels : labels_) apply(row, mask, labels, cells[labels]);
    }
  }

 private:
  void choose_masks(TableReader& reader, DataContext& context) {
    const std::vector<std::string> names = loss_masks_of(reader, context);
    const bool has_task = context.task() != Role::Task::none;
    // A classifier's label is about the whole row, and a prediction counts nothing.
    if (labels_.empty() && (context.pass == Pass::prediction ||
                            (!has_task && std::ranges::any_of(context.inputs, &Input::is_label)))) {
      return;
    }
    for (const std::string& name : names) {
      masks_.push_back(reader.choose_auxiliary(name));
      if (labels_.empty()) continue;
      context.note_once(
          name, fmt::format("{} has the column '{}', so only the tokens that it marks count",
                            reader.path(), name));
    }
    // Without a task no recipe removes a tokenizer's padding, which must not become labels.
    const auto is_made = [&](int field) { return !reader.offers(*reader.input(field)); };
    if (!has_task && !labels_.empty() && std::ranges::all_of(labels_, is_made) &&
        reader.has(kMaskColumn) && !is_read_by_an_input(kMaskColumn, context)) {
      masks_.push_back(reader.choose_auxiliary(kMaskColumn));
    }
    if (!masks_.empty() && !labels_.empty()) context.masks_labels = true;
  }

  void check_mask(const Row& row, int mask) const {
    for (const int32_t bits : row.cells[mask]) {
      const float value = number_in(bits);
      if (value != 0 && value != 1) {
        reader_->refuse(mask, fmt::format("holds {} in row {}, but a mask holds only 0 and 1",
                                          value, row.number));
      }
      if (value == 0 && labels_.empty()) {
        reader_->refuse(
            mask,
            fmt::format("leaves out tokens of row {}, but the model reads no labels that it could "
                        "apply to; give the file and the model labels, or remove the column",
                        row.number));
      }
    }
  }

  void apply(const Row& row, int mask, int field, std::vector<int32_t>& labels) const {
    if (labels.empty()) return;
    reader_->require_same_length(row, mask, field);
    bool marks_any = false;
    for (size_t i = 0; i < labels.size(); ++i) {
      const bool is_marked = number_in(row.cells[mask][i]) != 0;
      if (!is_marked) labels[i] = kNoLabel;
      marks_any = marks_any || is_marked;
    }
    if (!marks_any) labels.clear();
  }

  void refuse_packing(const Row& row) const {
    if (lengths_ != kAbsent && row.cells[lengths_].size() > 1) {
      refuse_packed(lengths_, row, fmt::format("has {} lengths", row.cells[lengths_].size()));
    }
    const Values attention = attention_ == kAbsent ? Values() : row.cells[attention_];
    if (const auto found = std::ranges::find_if(attention, [](int32_t value) { return value > 1; });
        found != attention.end() && reader_->input(attention_) == nullptr) {
      refuse_packed(attention_, row, fmt::format("holds {}", *found));
    }
    if (positions_ == kAbsent) return;
    const Values positions = row.cells[positions_];
    int64_t end = std::ssize(positions);
    // Padding may have any positions, and nothing after a causal model's last label bears on it.
    if (is_causal_ && !labels_.empty() && !row.cells[labels_[0]].empty()) {
      end = std::min(end, length_before(row.cells[labels_[0]], kNoLabel));
    }
    for (int64_t i = 0, last = -1; i < end; ++i) {
      if (i < std::ssize(attention) && attention[i] == 0) continue;
      if (last >= 0 && number_in(positions[i]) <= number_in(positions[last])) {
        refuse_packed(positions_, row, fmt::format("restarts at position {}", i));
      }
      last = i;
    }
  }

  [[noreturn]] void refuse_packed(int field, const Row& row, const std::string& sign) const {
    reader_->refuse(
        field,
        fmt::format(
            "{} in row {}, so the row packs several documents, which only a build with --pack "
            "keeps apart, by position_ids or seq_lengths; or else write one document in each row",
            sign, row.number));
  }

  const TableReader* reader_;
  bool is_causal_;
  // Fields.
  std::vector<int> labels_, masks_;
  int attention_ = kAbsent, positions_ = kAbsent, lengths_ = kAbsent;
};

}  // namespace

bool is_side_column(const std::string& name, const DataContext& context) {
  // A model that takes positions may well keep documents apart itself.
  const bool shows_packing = (name == kPositionIds || name == kSequenceLengths) &&
                             !is_read_by_an_input(kPositionIds, context);
  const bool is_known = shows_packing || std::ranges::count(kLossMasks, name) > 0;
  return is_known && std::ranges::any_of(context.inputs, is_sequence_of_ids) &&
         !is_read_by_an_input(name, context);
}

std::vector<std::string> loss_masks_of(const TableReader& reader, const DataContext& context) {
  std::vector<std::string> names;
  for (const char* name : kLossMasks) {
    if (reader.has(name) && is_side_column(name, context)) names.emplace_back(name);
  }
  return names;
}

void honour_side_columns(TableReader& reader, DataContext& context) {
  SideColumns columns(reader, context);
  if (!columns.is_empty()) reader.revise_rows(std::move(columns));
}

}  // namespace meshc::runtime
