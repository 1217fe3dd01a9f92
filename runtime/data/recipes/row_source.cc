// Examples from the rows of joined tables, a run of rows at a time.
#include <algorithm>
#include <functional>
#include <utility>

#include "runtime/data/recipes/row_file.h"
#include "runtime/data/shuffle/running_totals.h"

namespace meshc::runtime {
namespace {

/// A decoded run starts with two values for each example: where its row's record starts, and its
/// index among that row's examples. A record holds the row's file, its number there in two halves,
/// and then each cell's length and values.
class RowSource final : public Source {
 public:
  RowSource(std::vector<RowFile*> files, Workspace& workspace, int64_t runs_per_block)
      : files_(std::move(files)), workspace_(workspace), runs_per_block_(runs_per_block) {
    for (const RowFile* file : files_) {
      examples_.add(file->examples());
      blocks_.add(std::ssize(file->entries()));
      file_rows_.add(file->rows());
    }
  }

  int64_t rows() const override { return examples_.total(); }

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    const auto make = [&](Example& example) {
      const Place place = find(sample.row);
      files_[place.file]->recipe().make(found_, place.index, sample.key, example);
    };
    workspace_.read(*this, input, sample, first, count, out, std::cref(make));
  }

  int64_t length_of(int64_t row) const override {
    const auto lock = workspace_.lock();
    const Place place = find(row);
    return files_[place.file]->recipe().length_of(found_, place.index);
  }

  int64_t file_row(int64_t row) const override {
    const auto lock = workspace_.lock();
    const Place place = find(row);
    return file_rows_.before(place.file) + found_.number;
  }
  int64_t file_rows() const override { return file_rows_.total(); }

  Access access() const override { return Access::by_blocks; }
  int64_t runs() const override { return blocks_.total() * runs_per_block_; }
  int64_t first_row_of(int64_t run) const override {
    if (run == runs()) return rows();
    return examples_of_block(run / runs_per_block_)
        .part(run % runs_per_block_, runs_per_block_)
        .begin;
  }
  void prefetch(int64_t row) const override {
    const auto lock = workspace_.lock();
    find(row);
  }

 private:
  static constexpr int64_t kHalf = int64_t{1} << 31;

  /// An example's file, and its index among its row's examples.
  struct Place {
    int32_t file, index;
  };

  int64_t first_example_of(int64_t block) const {
    if (block == blocks_.total()) return rows();
    const auto [file, own] = blocks_.locate(block);
    return examples_.before(file) + files_[file]->entries()[own].items;
  }
  Range examples_of_block(int64_t block) const {
    return {first_example_of(block), first_example_of(block + 1)};
  }

  void decode(Range examples, std::vector<int32_t>& run) const {
    run.resize(2 * examples.size());
    for (int64_t done = 0; done < examples.size();) {
      const auto [file, wanted] = examples_.locate(examples.begin + done);
      RowFile& own = *files_[file];
      const auto [number, before] = own.row_before(wanted);
      const Row& row = own.read_again(number);
      const int64_t count = own.recipe().count(row), first = wanted - before;
      const int64_t end = std::min(count, first + examples.size() - done);
      for (int64_t index = first; index < end; ++index, ++done) {
        run[2 * done] = static_cast<int32_t>(run.size());
        run[2 * done + 1] = static_cast<int32_t>(index);
      }
      if (first < end) append_record(file, row, run);
      own.set_cursor(end < count ? RowFile::IndexEntry{number, before}
                                 : RowFile::IndexEntry{number + 1, before + count});
    }
  }

  static void append_record(int64_t file, const Row& row, std::vector<int32_t>& run) {
    for (const int64_t value : {file, row.number / kHalf, row.number % kHalf}) {
      run.push_back(static_cast<int32_t>(value));
    }
    for (const Values cell : row.cells) {
      run.push_back(static_cast<int32_t>(cell.size()));
      run.insert(run.end(), cell.begin(), cell.end());
    }
  }

  /// It may start in an earlier file.
  int64_t block_of(int64_t example) const {
    const auto [file, own] = examples_.locate(example);
    const std::vector<RowFile::IndexEntry>& entries = files_[file]->entries();
    const auto after = std::ranges::upper_bound(entries, own, {}, &RowFile::IndexEntry::items);
    return blocks_.before(file) + (after - entries.begin()) - 1;
  }

  /// Sets `found_` to the example's row.
  Place find(int64_t example) const {
    const Range examples =
        run_holding(example, examples_of_block(block_of(example)), runs_per_block_);
    const auto decode_run = [&](std::vector<int32_t>& run) { decode(examples, run); };
    const int32_t* run = workspace_.runs().get(*this, examples.begin, std::cref(decode_run));
    const int64_t entry = 2 * (example - examples.begin);
    const int32_t* record = run + run[entry];
    const int32_t file = record[0];
    found_.number = record[1] * kHalf + record[2];
    record += 3;
    found_.cells.resize(files_[file]->fields());
    for (Values& cell : found_.cells) {
      cell = Values(record + 1, *record);
      record += 1 + cell.size();
    }
    return {file, run[entry + 1]};
  }

  std::vector<RowFile*> files_;
  Workspace& workspace_;
  int64_t runs_per_block_;
  RunningTotals examples_, blocks_, file_rows_;  ///< By file.
  mutable Row found_;
};

}  // namespace

std::unique_ptr<Source> join_rows(std::vector<RowFile*> files, DataContext& context,
                                  int64_t runs_per_block) {
  return std::make_unique<RowSource>(std::move(files), context.workspace, runs_per_block);
}

}  // namespace meshc::runtime
