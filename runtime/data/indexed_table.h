// A table, and where in it each block of decoded values starts.
#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <ostream>
#include <utility>
#include <vector>

#include "runtime/data/table_reader.h"

namespace meshc::runtime {

class IndexedTable {
 public:
  /// A block's first row, and the items before that row. Items are examples, or tokens.
  struct Mark {
    int64_t row, items;
  };

  explicit IndexedTable(TableReader reader) : reader_(std::move(reader)) {}
  virtual ~IndexedTable() = default;

  virtual bool needs_scan() const { return true; }
  /// Reads and checks every row. Calls `progress` now and then. `survey` may be null.
  void scan(const std::function<void()>& progress, Survey* survey);
  /// What a scan has found, for a process that makes none.
  void write_index(std::ostream& out) const;
  void read_index(std::istream& in);

  const std::string& path() const { return reader_.path(); }
  int64_t skipped_rows() const { return skipped_; }
  /// Why the table may give no example, as in "an example needs 2 items".
  virtual std::string needs() const = 0;

 protected:
  /// Adds the row's marks or counts it as skipped, and returns its items. Rows come in order.
  virtual int64_t index(const Row& row) = 0;

  mutable TableReader reader_;
  std::vector<Mark> marks_;
  int64_t items_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace meshc::runtime
