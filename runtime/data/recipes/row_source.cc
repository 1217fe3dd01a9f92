// Examples from the rows of joined tables, a block of rows at a time.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/data/recipes/row_file.h"
#include "runtime/data/running_totals.h"

namespace meshc::runtime {
namespace {

/// A block starts with two values for each example: where its row's record starts, and its index
/// among that row's examples. A record holds the row's file, its number there in two halves, and
/// then each cell's length and values.
class RowSource final : public Source {
 public:
  RowSource(std::vector<RowFile*> files, Workbench& workbench)
      : files_(std::move(files)), workbench_(workbench) {
    for (const RowFile* file : files_) {
      examples_.add(file->examples());
      blocks_.add(std::ssize(file->marks()));
      file_rows_.add(file->rows());
    }
  }

  int64_t rows() const override { return examples_.total(); }

  void read(int input, Pick pick, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) {
      const Place place = find(pick.row);
      files_[place.file]->recipe().make(found_, place.index, pick.key, example);
    };
    workbench_.read(*this, input, pick, first, count, out, std::cref(make));
  }

  int64_t file_row(int64_t row) const override {
    const auto lock = workbench_.lock();
    const Place place = find(row);
    return file_rows_.before(place.file) + found_.number;
  }
  int64_t file_rows() const override { return file_rows_.total(); }

  Access access() const override { return Access::by_blocks; }
  int64_t blocks() const override { return blocks_.total(); }
  int64_t first_row_of(int64_t block) const override {
    if (block == blocks()) return rows();
    const auto [file, own] = blocks_.locate(block);
    return examples_.before(file) + files_[file]->marks()[own].items;
  }

 private:
  static constexpr int64_t kHalf = int64_t{1} << 31;

  /// An example's file, and its index among its row's examples.
  struct Place {
    int32_t file, index;
  };

  void decode(int64_t number, Workbench::Block& block) const {
    const int64_t first = first_row_of(number);
    const int64_t examples = first_row_of(number + 1) - first;
    block.resize(2 * examples);
    auto [file, mark] = blocks_.locate(number);
    int64_t next = files_[file]->marks()[mark].row;
    for (int64_t done = 0; done < examples; ++next) {
      const int64_t left_in_file = examples_.before(file + 1) - first - done;
      if (left_in_file == 0) {
        file = examples_.locate(first + done).part;
        next = -1;
        continue;
      }
      RowFile& own = *files_[file];
      const Row& row = own.read_again(next);
      const int64_t count = std::min({own.recipe().count(row), examples - done, left_in_file});
      for (int32_t i = 0; i < count; ++i, ++done) {
        block[2 * done] = static_cast<int32_t>(block.size());
        block[2 * done + 1] = i;
      }
      if (count > 0) append_record(file, row, block);
    }
  }

  static void append_record(int64_t file, const Row& row, Workbench::Block& block) {
    for (const int64_t value : {file, row.number / kHalf, row.number % kHalf}) {
      block.push_back(static_cast<int32_t>(value));
    }
    for (const Values cell : row.cells) {
      block.push_back(static_cast<int32_t>(cell.size()));
      block.insert(block.end(), cell.begin(), cell.end());
    }
  }

  /// It may start in an earlier file.
  int64_t block_of(int64_t example) const {
    const auto [file, own] = examples_.locate(example);
    const std::vector<RowFile::Mark>& marks = files_[file]->marks();
    const auto after = std::ranges::upper_bound(marks, own, {}, &RowFile::Mark::items);
    return blocks_.before(file) + (after - marks.begin()) - 1;
  }

  /// Sets `found_` to the example's row.
  Place find(int64_t example) const {
    const int64_t number = block_of(example);
    const auto decode_block = [&](Workbench::Block& block) { decode(number, block); };
    const Workbench::Block& block = workbench_.block(*this, number, std::cref(decode_block));
    const int64_t entry = 2 * (example - first_row_of(number));
    const int32_t* record = &block[block[entry]];
    const int32_t file = record[0];
    found_.number = record[1] * kHalf + record[2];
    record += 3;
    found_.cells.resize(files_[file]->feeds());
    for (Values& cell : found_.cells) {
      cell = Values(record + 1, *record);
      record += 1 + cell.size();
    }
    return {file, block[entry + 1]};
  }

  std::vector<RowFile*> files_;
  Workbench& workbench_;
  RunningTotals examples_, blocks_, file_rows_;  ///< By file.
  mutable Row found_;
};

}  // namespace

std::unique_ptr<Source> join_rows(std::vector<RowFile*> files, DataContext& context) {
  return std::make_unique<RowSource>(std::move(files), context.workbench);
}

}  // namespace meshc::runtime
