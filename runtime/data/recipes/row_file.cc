#include "runtime/data/recipes/row_file.h"

#include <utility>

namespace meshc::runtime {

RowFile::RowFile(TableReader reader, DataContext& context, int64_t first_row)
    : IndexedTable(std::move(reader), context.workbench) {
  if (context.task() == Role::Task::events) {
    // By the file's rows, so that no window of a held-out row is trained on.
    const Share share(context.options.eval_fraction, context.pass, first_row);
    recipe_ = event_rows(reader_, context, share);
  } else if (context.task() == Role::Task::sentence_pairs) {
    recipe_ = sentence_rows(reader_, context);
  } else {
    recipe_ = padded_rows(reader_, context);
  }
  reader_.finish_choosing();
}

void RowFile::index(const Row& row) {
  const int64_t examples = recipe_->count(row);
  if (examples == 0 && !recipe_->is_left_out(row.number)) ++skipped_;
  if (examples == 0) return;
  for (int64_t i = 0; i < recipe_->examples_to_check(row); ++i) {
    recipe_->make(row, i, 0, workbench_.blank_example());
  }
  // What the row takes in a block: see RowSource.
  int64_t size = 2 * examples + 3;
  for (const Values cell : row.cells) size += 1 + std::ssize(cell);
  if (blocks_starting(size, kBlockValues) > 0) marks_.push_back({row.number, items_});
  items_ += examples;
  values_ += size;
}

}  // namespace meshc::runtime
