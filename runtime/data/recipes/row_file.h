// A table whose rows each give examples of their own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/data/recipes/recipe.h"
#include "runtime/data/tables/indexed_table.h"

namespace meshc::runtime {

class RowFile final : public IndexedTable {
 public:
  /// `first_row` is the number of the table's first row in the whole data.
  RowFile(TableReader reader, DataContext& context, int64_t first_row);

  int64_t examples() const override { return items_; }
  std::string needs() const override;

  const RowRecipe& recipe() const { return *recipe_; }
  int fields() const { return reader_.fields(); }
  /// Of the blocks that start in this table.
  const std::vector<IndexEntry>& entries() const { return entries_; }
  /// As `start_for`, but the example's own row where each row is one.
  IndexEntry row_before(int64_t example) const;

 private:
  void index(const Row& row) override;

  std::unique_ptr<RowRecipe> recipe_;
  std::vector<std::string> loss_masks_;
  bool holds_rows_out_ = false;
};

/// Each file follows the one before it, is scanned, and outlives the source.
std::unique_ptr<Source> join_rows(std::vector<RowFile*> files, DataContext& context,
                                  int64_t runs_per_block);

}  // namespace meshc::runtime
