// The rows of a table, in the columns that inputs ask for and with every value checked.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/data/formats/table.h"
#include "runtime/data/sources/source.h"
#include "runtime/data/tables/survey.h"

namespace meshc::runtime {

struct Row {
  int64_t number = 0;
  std::vector<Values> cells;  ///< By feed.
};

/// In place of a feed, for a column that the table lacks.
inline constexpr int kAbsent = -1;

/// A feed is a column that has been chosen. They are numbered in the order of choice.
class TableReader {
 public:
  TableReader(std::string path, std::unique_ptr<Table> table, const DataOptions& options);

  const std::string& path() const { return path_; }
  Table& table() const { return *table_; }

  // Until `finish_choosing`.

  bool has(const std::string& name) const;
  /// Whether the input's column is there, or must be because --column names it.
  bool offers(const Input& input) const;
  /// The feed of the input's column.
  int choose(const Input& input);
  /// A feed for `input` from the column of `original`, which it repeats.
  int choose(const Input& original, const Input& input);
  /// As the first, else of the column `other_name`, else kAbsent.
  int choose_if_present(const Input& input, const std::string& other_name = "");
  /// A column of values for `input`, or with null, of counts or positions.
  int choose(const std::string& name, const Input* input);
  /// A column of any numbers, given as floats, which only the function of `revise_rows` sees. These
  /// are chosen last.
  int choose_aside(const std::string& name);
  /// `revise` gets each row as it is read, with all of its feeds, and may change its cells.
  using Cells = std::span<std::vector<int32_t>>;
  void revise_rows(std::function<void(const Row&, Cells)> revise) { revise_ = std::move(revise); }
  /// As in "it holds: a, b; choose one with --column INPUT=NAME".
  std::string alternatives_for(const Input& input) const;
  void finish_choosing();

  /// Without those chosen aside.
  int feeds() const { return static_cast<int>(feeds_.size()) - aside_; }
  /// Null for counts and positions.
  const Input* input(int feed) const { return feeds_[feed].input; }
  const Column& column(int feed) const { return feeds_[feed].column; }
  Survey empty_survey() const;

  /// Valid until the next call.
  const Row& read(int64_t row);
  /// Checks and converts the tokens of a flat table, for feed 0. Allocates nothing.
  void read_flat(int64_t first, int64_t count, int32_t* out);
  void rest();

  /// Unless a feed is absent.
  void require_same_length(const Row& row, int feed, int other) const;
  /// Throws "FILE: column 'NAME' " and the rest.
  [[noreturn]] void refuse(int feed, const std::string& rest) const;

 private:
  struct Feed {
    int index;
    Column column;
    const Input* input;
  };

  /// Returns how many of `raw` were valid.
  static int64_t convert(const Feed& feed, std::span<const int64_t> raw, int32_t* out);
  [[noreturn]] void refuse_value(int feed, int64_t value, int64_t row,
                                 const std::string& place) const;

  std::string path_;
  std::unique_ptr<Table> table_;
  const DataOptions* options_;
  std::vector<Column> columns_;
  std::vector<Feed> feeds_;
  int aside_ = 0;
  std::function<void(const Row&, Cells)> revise_;
  std::vector<int64_t> raw_;
  std::vector<std::vector<int32_t>> cells_;
  Row row_;
  bool holds_row_ = false;
};

}  // namespace meshc::runtime
