// A table, and where in it each block of decoded values starts.
#pragma once

#include <cstdint>
#include <functional>
#include <istream>
#include <ostream>
#include <utility>
#include <vector>

#include "runtime/data/shuffle/block_shuffle.h"
#include "runtime/data/tables/table_reader.h"
#include "runtime/data/tables/workspace.h"

namespace meshc::runtime {

/// Tables of one kind that follow each other are joined, and their blocks run on from one into the
/// next, so that it makes no difference where a file ends.
class IndexedTable {
 public:
  /// A block's first row, and the table's items before that row. Items are examples, or tokens.
  struct IndexEntry {
    int64_t row, items;
  };

  IndexedTable(TableReader reader, Workspace& workspace)
      : reader_(std::move(reader)), workspace_(workspace) {}
  virtual ~IndexedTable() = default;

  virtual bool needs_scan() const { return true; }
  /// Joins it to the end of `previous`, whose values must have been counted.
  void follow(const IndexedTable& previous) {
    values_before_ = previous.values_before_ + previous.values_;
  }
  /// Reads and checks every row. Calls `progress` now and then. `stats` may be null.
  void scan(const std::function<void()>& progress, TableStats* stats);
  /// What a scan has found, for a process that makes none.
  void write_index(std::ostream& out) const;
  void read_index(std::istream& in);
  /// A row that the index leads to, valid until the next call. Needs the workspace's lock.
  const Row& read_again(int64_t row);
  /// A row from which reading on leads to this item: the last entry before it, or a nearer row
  /// given to `set_cursor`. Both need the workspace's lock.
  IndexEntry start_for(int64_t item) const;
  void set_cursor(IndexEntry row) { cursor_ = row; }

  const std::string& path() const { return reader_.path(); }
  int64_t rows() const { return reader_.table().rows(); }
  int64_t skipped_rows() const { return skipped_; }
  /// Those among them whose labels --truncate cuts off.
  int64_t cut_rows() const { return cut_; }
  /// What its blocks hold.
  int64_t values() const { return values_; }
  /// Those that end in this table.
  virtual int64_t examples() const = 0;
  /// Why the table may give no example, as in "an example needs 2 items".
  virtual std::string needs() const = 0;

 protected:
  /// Counts the row's items and values and adds its entries, or counts it as skipped. Rows come in
  /// order.
  virtual void index(const Row& row) = 0;
  /// How many blocks of this size start within the next `count` values.
  int64_t blocks_starting(int64_t count, int64_t block_values) const;

  TableReader reader_;
  Workspace& workspace_;
  std::vector<IndexEntry> entries_;
  int64_t items_ = 0;
  int64_t skipped_ = 0, cut_ = 0;
  /// What blocks hold of this table, and of those that it follows.
  int64_t values_ = 0, values_before_ = 0;

 private:
  IndexEntry cursor_{0, 0};
};

}  // namespace meshc::runtime
