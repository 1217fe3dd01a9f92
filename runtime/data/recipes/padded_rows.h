// One example from each row, with a column for each input but a mask.
#pragma once

#include <vector>

#include "runtime/data/recipes/recipe.h"
#include "runtime/data/recipes/row_copier.h"

namespace meshc::runtime {

class PaddedRows : public RowRecipe {
 public:
  PaddedRows(TableReader& reader, DataContext& context);

  int64_t count(const Row& row) const override;
  bool loses_its_labels(const Row& row) const override;
  void make(const Row& row, int64_t index, uint64_t key, Example& example) const override;

 protected:
  void check_lengths(const Row& row) const;
  /// A model without a mask would attend to hidden tokens, so they go. Valid until the next call.
  Values shown(const Row& row, int field) const;

  const TableReader& reader_;
  const DataContext& context_;
  int tokens_ = kAbsent, labels_ = kAbsent;

 private:
  bool has_labels(const Row& row) const {
    return labels_ != kAbsent && !row.cells[labels_].empty();
  }

  RowCopier copier_;
  int mask_ = kAbsent;
  bool drops_hidden_ = false;
  mutable std::vector<int32_t> shown_;
};

}  // namespace meshc::runtime
