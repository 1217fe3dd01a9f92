// JSON Lines of numbers and lists of numbers. The first row says what the columns are.
#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"

namespace meshc::runtime {
namespace {

using nlohmann::json;

bool is_numeric(const json& value) { return value.is_number() || value.is_boolean(); }

Column column_like(const std::string& name, const json& value, bool takes_floats) {
  Column column{.name = name, .is_list = value.is_array() || value.is_null()};
  const json* inner = &value;
  for (int axis = 0; inner->is_array() && !inner->empty(); ++axis) {
    inner = &inner->front();
    column.is_array = axis > 0;
  }
  const json& first = *inner;
  if (value.empty() || is_numeric(first) || first.is_null()) {
    column.kind = takes_floats ? Column::Kind::floats : Column::Kind::integers;
  } else if (first.is_string()) {
    column.holds = kStrings;
  } else {
    column.holds = first.is_array() ? "nested lists" : "objects";
  }
  return column;
}

class JsonLines final : public Table {
 public:
  JsonLines(const std::string& path, std::string name, const std::set<std::string>& floats)
      : file_(path), name_(std::move(name)), text_(text_of(file_)) {
    const Line first = line_after({});
    if (first.text.empty()) fail("{} is empty; leave it out", name_);
    const json row = parse(first);
    for (const auto& [key, value] : row.items()) {
      columns_.push_back(column_like(key, value, floats.contains(key)));
    }
  }

  int64_t rows() const override { return rows_; }
  std::vector<Column> columns() const override { return columns_; }

  void keep(const std::vector<int>& columns) override {
    kept_ = columns;
    for (Line line = line_after({}); !line.text.empty(); line = line_after(line)) {
      if (rows_++ % kRowsBetweenMarks == 0) marks_.push_back(line);
    }
  }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    move_to(row);
    const Column& wanted = columns_[kept_[column]];
    const auto cell = parsed_->find(wanted.name);
    if (cell == parsed_->end())
      refuse(fmt::format("no key '{}', which the first row has", wanted.name));
    values.clear();
    if (wanted.is_array) {
      shape_.clear();
      if (!cell->is_null()) read_array(wanted, *cell, 0, values);
      return;
    }
    // A scalar iterates as itself, and a null as nothing.
    if (cell->is_object()) refuse_value(wanted, *cell);
    for (const json& value : *cell) values.push_back(convert(wanted, value));
  }

  void release_buffers() override { parsed_.reset(); }

 private:
  static constexpr int64_t kRowsBetweenMarks = 64;

  struct Line {
    std::string_view text;  ///< Empty past the end.
    size_t next = 0;
    int64_t number = 0;
  };

  /// The next that is not blank.
  Line line_after(Line line) const {
    while (line.next < text_.size()) {
      const size_t end = std::min(text_.find('\n', line.next), text_.size());
      line = {text_.substr(line.next, end - line.next), end + 1, line.number + 1};
      if (line.text.find_first_not_of(" \t\r") != std::string_view::npos) return line;
    }
    return {};
  }

  json parse(const Line& line) const {
    try {
      return parse_json_object(line.text, fmt::format("{}:{}", name_, line.number));
    } catch (const Error& error) {
      const char* remedy = "";
      if (line.text.find("}\r{") != std::string_view::npos) remedy = ", ended by LF and not by CR";
      if (line.text.starts_with('[')) remedy = ", as `jq -c '.[]'` does for an array";
      fail("{}; write one JSON object on each line{}", error.what(), remedy);
    }
  }

  void move_to(int64_t row) {
    if (parsed_ && row == row_) return;
    if (row < row_ || row / kRowsBetweenMarks != row_ / kRowsBetweenMarks) {
      line_ = marks_[row / kRowsBetweenMarks];
      row_ = row - row % kRowsBetweenMarks;
    }
    for (; row_ < row; ++row_) line_ = line_after(line_);
    parsed_.reset();
    parsed_ = parse(line_);
    // Labels or a mask that only later rows have would go unseen.
    for (const auto& [key, value] : parsed_->items()) {
      if (!value.is_array() || value.empty() || !is_numeric(value.front())) continue;
      if (std::ranges::count(columns_, key, &Column::name) > 0) continue;
      refuse(fmt::format("the first row lacks the key '{}'", key));
    }
  }

  void read_array(const Column& column, const json& value, size_t axis,
                  std::vector<int64_t>& values) {
    constexpr size_t kMostAxes = 32;
    if (!value.is_array() || axis == kMostAxes) {
      shape_.is_ragged = shape_.is_ragged || axis != shape_.sizes.size();
      return values.push_back(convert(column, value));
    }
    shape_.meet(axis, std::ssize(value));
    for (const json& item : value) read_array(column, item, axis + 1, values);
  }

  int64_t convert(const Column& column, const json& value) const {
    constexpr double kMostWhole = 0x1p53;
    if (!is_numeric(value)) refuse_value(column, value);
    const double number = value.is_boolean() ? double(value.get<bool>()) : value.get<double>();
    if (column.kind == Column::Kind::floats) return std::bit_cast<int64_t>(number);
    if (number != std::trunc(number) || std::abs(number) > kMostWhole) refuse_value(column, value);
    return static_cast<int64_t>(number);
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    fail("{}:{}: {}; give all rows the same keys", name_, line_.number, fault);
  }
  [[noreturn]] void refuse_value(const Column& column, const json& value) const {
    fail("{}:{}: '{}' holds {:.80}, but only {} and flat lists of them can be used", name_,
         line_.number, column.name, value.dump(),
         column.kind == Column::Kind::floats ? "numbers" : "integers");
  }

  MappedFile file_;
  std::string name_;
  std::string_view text_;
  std::vector<Column> columns_;
  std::vector<int> kept_;
  std::vector<Line> marks_;
  int64_t rows_ = 0;
  // The row that was read last.
  int64_t row_ = INT64_MAX;
  Line line_;
  std::optional<json> parsed_;
};

}  // namespace

std::unique_ptr<Table> open_json_lines(const std::string& path, const std::string& name,
                                       const std::set<std::string>& floats) {
  return std::make_unique<JsonLines>(path, name, floats);
}

}  // namespace meshc::runtime
