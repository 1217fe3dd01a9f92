#include "runtime/data/recipes/row_file.h"

#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/recipes/side_columns.h"

namespace meshc::runtime {

RowFile::RowFile(TableReader reader, DataContext& context, int64_t first_row)
    : IndexedTable(std::move(reader), context.workspace),
      loss_masks_(loss_masks_of(reader_, context)) {
  if (context.task() == Role::Task::events) {
    // By the file's rows, so that no window of a held-out row is trained on.
    const Split split(context.options.eval_fraction, context.pass, first_row);
    recipe_ = event_rows(reader_, context, split);
    holds_rows_out_ = context.options.eval_fraction > 0;
  } else if (context.task() == Role::Task::sentence_pairs) {
    recipe_ = sentence_rows(reader_, context);
  } else if (takes_packed_rows(context.inputs)) {
    recipe_ = document_rows(reader_, context);
  } else {
    recipe_ = padded_rows(reader_, context);
  }
  honour_side_columns(reader_, context);
  reader_.finish_choosing();
}

std::string RowFile::needs() const {
  if (loss_masks_.empty()) return recipe_->needs();
  return fmt::format("{}, and a token that '{}' marks", recipe_->needs(),
                     fmt::join(loss_masks_, "' and '"));
}

IndexedTable::IndexEntry RowFile::row_before(int64_t example) const {
  const bool has_one_in_each_row = !holds_rows_out_ && skipped_ == 0 && items_ == rows();
  return has_one_in_each_row ? IndexEntry{example, example} : start_for(example);
}

void RowFile::index(const Row& row) {
  const int64_t examples = recipe_->count(row);
  if (examples == 0 && !recipe_->is_left_out(row.number)) ++skipped_;
  if (examples == 0 && recipe_->loses_its_labels(row)) ++cut_;
  if (examples == 0) return;
  for (int64_t i = 0; i < recipe_->examples_to_check(row); ++i) {
    recipe_->make(row, i, 0, workspace_.blank_example());
  }
  // What the row takes when it is decoded: see RowSource.
  int64_t size = 2 * examples + 3;
  for (const Values cell : row.cells) size += 1 + std::ssize(cell);
  if (blocks_starting(size, kBlockValues) > 0) entries_.push_back({row.number, items_});
  items_ += examples;
  values_ += size;
}

}  // namespace meshc::runtime
