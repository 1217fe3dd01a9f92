#include "runtime/data/tables/table_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "runtime/base/messages.h"
#include "runtime/data/sources/row_shapes.h"
#include "runtime/data/sources/valid_values.h"

namespace meshc::runtime {
namespace {

using Kind = Column::Kind;

double as_number(int64_t value, Kind kind) {
  if (kind == Kind::floats) return std::bit_cast<double>(value);
  return kind == Kind::integers ? static_cast<double>(value)
                                : static_cast<double>(static_cast<uint64_t>(value));
}

std::string as_text(int64_t value, Kind kind) {
  if (kind == Kind::floats) return fmt::to_string(std::bit_cast<double>(value));
  return kind == Kind::integers ? std::to_string(value)
                                : std::to_string(static_cast<uint64_t>(value));
}

bool takes_floats(const Input* input) { return input != nullptr && input->type == Type::f32; }

}  // namespace

TableReader::TableReader(std::string path, std::unique_ptr<Table> table, const DataOptions& options)
    : path_(std::move(path)),
      table_(std::move(table)),
      options_(&options),
      columns_(table_->columns()) {}

bool TableReader::has(const std::string& name) const {
  return std::ranges::count(columns_, name, &Column::name) > 0;
}

bool TableReader::offers(const Input& input) const {
  return options_->columns.contains(input.name) || has(input.name);
}

std::string TableReader::alternatives_for(const Input& input) const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(), &Column::name);
  const bool several = takes_floats(&input) && std::ssize(input.shape) > input.example_rank;
  const bool has_text = !takes_floats(&input) && !input.is_label &&
                        std::ranges::count(columns_, kStrings, &Column::holds) > 0;
  return fmt::format("it holds: {}; choose one with --column {}=NAME{}{}", list_names(names),
                     input.name, several ? ", or write the features as one column of lists" : "",
                     has_text ? fmt::format(", or for text with --column USE=NAME, where USE is "
                                            "one of: {}",
                                            fmt::join(kTextColumns, ", "))
                              : "");
}

int TableReader::choose(const Input& input) { return choose(input, input); }

int TableReader::choose(const Input& original, const Input& input) {
  const std::string& name = options_->column_for(original);
  if (!has(name)) fail("{} has no column '{}'; {}", path_, name, alternatives_for(original));
  return choose(name, &input);
}

int TableReader::choose_auxiliary(const std::string& name) {
  static const Input kNumbers{.name = "mask or positions", .type = Type::f32};
  const int field = choose(name, &kNumbers);
  ++auxiliary_;
  return field;
}

int TableReader::choose_if_present(const Input& input, const std::string& other_name) {
  if (offers(input)) return choose(input);
  return !other_name.empty() && has(other_name) ? choose(other_name, &input) : kAbsent;
}

int TableReader::choose(const std::string& name, const Input* input) {
  const auto count = std::ranges::count(columns_, name, &Column::name);
  if (count != 1) fail("{} needs one column '{}', but has {}", path_, name, count);
  const auto found = std::ranges::find(columns_, name, &Column::name);
  fields_.push_back({static_cast<int>(found - columns_.begin()), *found, input});
  const int field = static_cast<int>(fields_.size()) - 1;
  std::string unfit = found->kind == Kind::other ? found->holds : "";
  if (found->kind == Kind::floats && !takes_floats(input)) unfit = "floats";
  if (found->is_array && (input == nullptr || row_shape(*input).size() < 2)) unfit = "nested lists";
  if (!unfit.empty()) {
    refuse(field, fmt::format("holds {0}, but only {1} and flat lists of {1} can be used", unfit,
                              takes_floats(input) ? "numbers" : "integers"));
  }
  const std::vector<int64_t>& shape = found->tensor_shape;
  if (shape.size() > 1 && input != nullptr && row_shape(*input).size() > 1 &&
      !fills_row(shape, *input)) {
    refuse(field, fmt::format("has the shape [{}], but input '{}' needs [{}]",
                              fmt::join(shape, ", "), input->name, describe_row(*input)));
  }
  return field;
}

void TableReader::finish_choosing() {
  std::vector<int> indices(fields_.size());
  std::ranges::transform(fields_, indices.begin(), &Field::index);
  table_->keep(indices);
  columns_ = std::vector<Column>();
  fields_.shrink_to_fit();
  release_buffers();
}

TableStats TableReader::empty_stats() const {
  TableStats stats{.rows = table_->rows()};
  for (const Field& field : std::span(fields_).first(fields())) {
    stats.columns.push_back({.name = field.column.name, .is_float = takes_floats(field.input)});
  }
  return stats;
}

int64_t TableReader::convert(const Field& field, std::span<const int64_t> raw, int32_t* out) {
  const Kind kind = field.column.kind;
  for (int64_t i = 0; i < std::ssize(raw); ++i) {
    const int64_t value = raw[i];
    if (takes_floats(field.input)) {
      const auto number = static_cast<float>(as_number(value, kind));
      if (!is_valid_float(number, *field.input)) return i;
      out[i] = std::bit_cast<int32_t>(number);
      continue;
    }
    const bool is_valid = field.input == nullptr
                              ? value >= 0 && value <= std::numeric_limits<int32_t>::max()
                              : is_valid_id(value, *field.input);
    if (!is_valid || (value < 0 && kind == Kind::unsigned_integers)) return i;
    out[i] = static_cast<int32_t>(value);
  }
  return std::ssize(raw);
}

const Row& TableReader::read(int64_t row) {
  // Neighbouring runs may share a row, and going back by one would decode its page again.
  if (holds_row_ && row_.number == row) return row_;
  holds_row_ = false;
  cells_.resize(fields_.size());
  row_.cells.resize(fields_.size());
  row_.number = row;
  for (int field = 0; field < std::ssize(fields_); ++field) {
    table_->read(field, row, raw_);
    if (column(field).is_array && !raw_.empty()) require_shape(field, row);
    cells_[field].resize(raw_.size());
    const int64_t valid = convert(fields_[field], raw_, cells_[field].data());
    if (valid < std::ssize(raw_)) {
      refuse_value(field, raw_[valid], row, fmt::format(" at position {}", valid));
    }
    row_.cells[field] = cells_[field];
  }
  if (revise_) {
    revise_(row_, cells_);
    row_.cells.assign(cells_.begin(), cells_.begin() + fields());
  }
  holds_row_ = true;
  return row_;
}

/// As many numbers in another order, such as with the colors last, would be misread.
void TableReader::require_shape(int field, int64_t row) const {
  const Input& input = *fields_[field].input;
  const auto& [sizes, is_ragged] = table_->shape();
  if (!is_ragged && fills_row(sizes, input) && std::ssize(raw_) == row_length(input)) return;
  refuse(field, fmt::format("has {} in row {}, but input '{}' needs [{}]",
                            is_ragged || fills_row(sizes, input)
                                ? "lists of different lengths"
                                : fmt::format("the shape [{}]", fmt::join(sizes, ", ")),
                            row, input.name, describe_row(input)));
}

void TableReader::read_flat(int64_t first, int64_t count, int32_t* out) {
  const FlatTokens& tokens = *table_->flat();
  std::array<int64_t, 1024> raw;
  for (int64_t done = 0; done < count; done += std::ssize(raw)) {
    const int64_t taken = std::min(count - done, std::ssize(raw));
    tokens.read_tokens(first + done, taken, raw.data());
    const int64_t valid = convert(fields_[0], std::span(raw).first(taken), out + done);
    if (valid < taken) refuse_value(0, raw[valid], tokens.row_of(first + done + valid), "");
  }
}

void TableReader::release_buffers() {
  table_->release_buffers();
  raw_ = std::vector<int64_t>();
  cells_ = std::vector<std::vector<int32_t>>();
  row_ = {};
  holds_row_ = false;
}

void TableReader::require_same_length(const Row& row, int field, int other) const {
  if (field == kAbsent || other == kAbsent) return;
  if (row.cells[field].size() == row.cells[other].size()) return;
  refuse(field, fmt::format("has {} values in row {}, but '{}' has {}", row.cells[field].size(),
                            row.number, column(other).name, row.cells[other].size()));
}

void TableReader::refuse(int field, const std::string& rest) const {
  fail("{}: column '{}' {}", path_, fields_[field].column.name, rest);
}

void TableReader::refuse_value(int field, int64_t value, int64_t row,
                               const std::string& place) const {
  const Input* input = fields_[field].input;
  refuse(field,
         fmt::format("holds {} in row {}{}, but {}", as_text(value, column(field).kind), row, place,
                     input == nullptr
                         ? "it must hold lengths or positions"
                         : fmt::format("input '{}' takes {}", input->name, valid_values(*input))));
}

}  // namespace meshc::runtime
