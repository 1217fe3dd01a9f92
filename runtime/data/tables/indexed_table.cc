#include "runtime/data/tables/indexed_table.h"

#include <algorithm>

#include "runtime/base/messages.h"

namespace meshc::runtime {

void IndexedTable::scan(const std::function<void()>& progress, Survey* survey) {
  constexpr int64_t kRowsBetweenReports = 256;
  if (survey != nullptr) *survey = reader_.empty_survey();
  marks_.clear();
  items_ = values_ = skipped_ = cut_ = 0;
  for (int64_t number = 0; number < rows(); ++number) {
    const Row& row = reader_.read(number);
    const int64_t skipped_before = skipped_;
    index(row);
    if (survey != nullptr && skipped_ == skipped_before) survey->add(row.cells);
    if (number % kRowsBetweenReports == 0) progress();
  }
  if (survey != nullptr) survey->skipped = skipped_;
  marks_.shrink_to_fit();
  reader_.rest();
}

const Row& IndexedTable::read_again(int64_t row) {
  if (row >= rows()) fail("{} has changed during the job", path());
  workbench_.turn_to(reader_);
  return reader_.read(row);
}

IndexedTable::Mark IndexedTable::start_for(int64_t item) const {
  const auto after = std::ranges::upper_bound(marks_, item, {}, &Mark::items);
  const Mark mark = after == marks_.begin() ? Mark{0, 0} : after[-1];
  return passed_.row > mark.row && passed_.items <= item ? passed_ : mark;
}

int64_t IndexedTable::blocks_starting(int64_t count, int64_t block_values) const {
  const auto blocks_before = [&](int64_t end) { return (end + block_values - 1) / block_values; };
  return blocks_before(values_before_ + values_ + count) - blocks_before(values_before_ + values_);
}

void IndexedTable::write_index(std::ostream& out) const {
  out << rows() << ' ' << items_ << ' ' << values_ << ' ' << skipped_ << ' ' << cut_ << ' '
      << marks_.size() << ' ';
  for (const Mark& mark : marks_) out << mark.row << ' ' << mark.items << ' ';
}

void IndexedTable::read_index(std::istream& in) {
  int64_t scanned = 0;
  size_t marks = 0;
  if (!(in >> scanned >> items_ >> values_ >> skipped_ >> cut_ >> marks) || scanned != rows()) {
    fail("the ranks see different data at {}; give all of them the same files", path());
  }
  marks_.resize(marks);
  for (Mark& mark : marks_) in >> mark.row >> mark.items;
}

}  // namespace meshc::runtime
