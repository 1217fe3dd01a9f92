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
#include "runtime/data/tables/table_stats.h"

namespace meshc::runtime {

struct Row {
  int64_t number = 0;
  std::vector<Values> cells;  ///< By field.
};

/// In place of a field, for a column that the table lacks.
inline constexpr int kAbsent = -1;

/// Its fields are the columns that have been chosen, numbered in the order of choice.
class TableReader {
 public:
  TableReader(std::string path, std::unique_ptr<Table> table, const DataOptions& options);

  const std::string& path() const { return path_; }
  Table& table() const { return *table_; }

  // Until `finish_choosing`.

  bool has(const std::string& name) const;
  /// Whether the input's column is there, or must be because --column names it.
  bool offers(const Input& input) const;
  /// The field of the input's column.
  int choose(const Input& input);
  /// A field for `input` from the column of `original`, which it repeats.
  int choose(const Input& original, const Input& input);
  /// As the first, else of the column `other_name`, else kAbsent.
  int choose_if_present(const Input& input, const std::string& other_name = "");
  /// A column of values for `input`, or with null, of counts or positions.
  int choose(const std::string& name, const Input* input);
  /// A column of any numbers, given as floats, which only the function of `revise_rows` sees. These
  /// are chosen last.
  int choose_auxiliary(const std::string& name);
  /// `revise` gets each row as it is read, with all of its fields, and may change its cells.
  using Cells = std::span<std::vector<int32_t>>;
  void revise_rows(std::function<void(const Row&, Cells)> revise) { revise_ = std::move(revise); }
  /// As in "it holds: a, b; choose one with --column INPUT=NAME".
  std::string alternatives_for(const Input& input) const;
  void finish_choosing();

  /// Without the auxiliary ones.
  int fields() const { return static_cast<int>(fields_.size()) - auxiliary_; }
  /// Null for counts and positions.
  const Input* input(int field) const { return fields_[field].input; }
  const Column& column(int field) const { return fields_[field].column; }
  TableStats empty_stats() const;

  /// Valid until the next call.
  const Row& read(int64_t row);
  /// Checks and converts the tokens of a flat table, for field 0. Allocates nothing.
  void read_flat(int64_t first, int64_t count, int32_t* out);
  void release_buffers();

  /// Unless a field is absent.
  void require_same_length(const Row& row, int field, int other) const;
  /// Throws "FILE: column 'NAME' " and the rest.
  [[noreturn]] void refuse(int field, const std::string& rest) const;

 private:
  struct Field {
    int index;
    Column column;
    const Input* input;
  };

  /// Returns how many of `raw` were valid.
  static int64_t convert(const Field& field, std::span<const int64_t> raw, int32_t* out);
  void require_shape(int field, int64_t row) const;
  [[noreturn]] void refuse_value(int field, int64_t value, int64_t row,
                                 const std::string& place) const;

  std::string path_;
  std::unique_ptr<Table> table_;
  const DataOptions* options_;
  std::vector<Column> columns_;
  std::vector<Field> fields_;
  int auxiliary_ = 0;
  std::function<void(const Row&, Cells)> revise_;
  std::vector<int64_t> raw_;
  std::vector<std::vector<int32_t>> cells_;
  Row row_;
  bool holds_row_ = false;
};

}  // namespace meshc::runtime
