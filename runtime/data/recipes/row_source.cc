// Examples from the rows of a table, a block of rows at a time.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/data/indexed_table.h"
#include "runtime/data/recipes/recipe.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

/// A block starts with two values for each example: where its row's record starts, and its index
/// among that row's examples. A record holds the row's distance from the block's first row, and
/// then each cell's length and values.
class RowSource final : public Source, public IndexedTable {
 public:
  RowSource(TableReader reader, DataContext& context, int64_t first_row)
      : IndexedTable(std::move(reader)), workbench_(context.workbench) {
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

  int64_t rows() const override { return items_; }

  void read(int input, Pick pick, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) {
      const int64_t index = find(pick.row);
      recipe_->make(found_, index, pick.key, example);
    };
    workbench_.read(*this, input, pick, first, count, out, std::cref(make));
  }

  int64_t file_row(int64_t row) const override {
    const auto lock = workbench_.lock();
    find(row);
    return found_.number;
  }
  int64_t file_rows() const override { return reader_.table().rows(); }

  IndexedTable* table() override { return this; }
  std::string needs() const override { return recipe_->needs(); }

  int64_t blocks() const override { return std::ssize(marks_); }
  int64_t first_row_of(int64_t block) const override {
    return block < blocks() ? marks_[block].items : items_;
  }

 private:
  int64_t index(const Row& row) override {
    const int64_t examples = recipe_->count(row);
    if (examples == 0 && !recipe_->is_left_out(row.number)) ++skipped_;
    if (examples == 0) return 0;
    for (int64_t i = 0; i < recipe_->examples_to_check(row); ++i) {
      recipe_->make(row, i, 0, workbench_.blank_example());
    }
    int64_t size = 2 * examples + 1;
    for (const Values cell : row.cells) size += 1 + std::ssize(cell);
    if (marks_.empty() || last_block_size_ + size > kBlockValues ||
        row.number - marks_.back().row > INT32_MAX) {
      marks_.push_back({row.number, items_});
      last_block_size_ = 0;
    }
    last_block_size_ += size;
    return examples;
  }

  void decode(int64_t number, Workbench::Block& block) const {
    const int64_t examples = first_row_of(number + 1) - first_row_of(number);
    block.resize(2 * examples);
    int64_t done = 0;
    for (int64_t next = marks_[number].row; done < examples; ++next) {
      if (next >= file_rows()) fail("{} has changed during the job", path());
      const Row& row = reader_.read(next);
      const int64_t count = std::min(recipe_->count(row), examples - done);
      if (count == 0) continue;
      for (int32_t i = 0; i < count; ++i, ++done) {
        block[2 * done] = static_cast<int32_t>(block.size());
        block[2 * done + 1] = i;
      }
      block.push_back(static_cast<int32_t>(next - marks_[number].row));
      for (const Values cell : row.cells) {
        block.push_back(static_cast<int32_t>(cell.size()));
        block.insert(block.end(), cell.begin(), cell.end());
      }
    }
  }

  /// Sets `found_` to the example's row, and returns its index there.
  int64_t find(int64_t example) const {
    const auto mark = std::ranges::upper_bound(marks_, example, {}, &Mark::items) - 1;
    const int64_t number = mark - marks_.begin();
    const auto decode_block = [&](Workbench::Block& block) { decode(number, block); };
    const Workbench::Block& block = workbench_.block(reader_, number, std::cref(decode_block));
    const int64_t entry = 2 * (example - mark->items);
    const int32_t* record = &block[block[entry]];
    found_.number = mark->row + *record++;
    found_.cells.resize(reader_.feeds());
    for (Values& cell : found_.cells) {
      cell = Values(record + 1, *record);
      record += 1 + cell.size();
    }
    return block[entry + 1];
  }

  Workbench& workbench_;
  std::unique_ptr<RowRecipe> recipe_;
  int64_t last_block_size_ = 0;
  mutable Row found_;
};

}  // namespace

std::unique_ptr<Source> open_rows(TableReader reader, DataContext& context, int64_t first_row) {
  return std::make_unique<RowSource>(std::move(reader), context, first_row);
}

}  // namespace meshc::runtime
