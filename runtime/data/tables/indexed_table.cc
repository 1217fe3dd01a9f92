#include "runtime/data/tables/indexed_table.h"

#include <algorithm>

#include "runtime/base/messages.h"

namespace meshc::runtime {

void IndexedTable::scan(const std::function<void()>& progress, TableStats* stats) {
  constexpr int64_t kRowsBetweenReports = 256;
  if (stats != nullptr) *stats = reader_.empty_stats();
  entries_.clear();
  items_ = values_ = skipped_ = cut_ = 0;
  for (int64_t number = 0; number < rows(); ++number) {
    const Row& row = reader_.read(number);
    const int64_t skipped_before = skipped_;
    index(row);
    if (stats != nullptr && skipped_ == skipped_before) stats->add(row.cells);
    if (number % kRowsBetweenReports == 0) progress();
  }
  if (stats != nullptr) stats->skipped = skipped_;
  entries_.shrink_to_fit();
  reader_.release_buffers();
}

const Row& IndexedTable::read_again(int64_t row) {
  if (row >= rows()) fail("{} has changed during the job", path());
  workspace_.switch_to(reader_);
  return reader_.read(row);
}

IndexedTable::IndexEntry IndexedTable::start_for(int64_t item) const {
  const auto after = std::ranges::upper_bound(entries_, item, {}, &IndexEntry::items);
  const IndexEntry entry = after == entries_.begin() ? IndexEntry{0, 0} : after[-1];
  return cursor_.row > entry.row && cursor_.items <= item ? cursor_ : entry;
}

int64_t IndexedTable::blocks_starting(int64_t count, int64_t block_values) const {
  const auto blocks_before = [&](int64_t end) { return (end + block_values - 1) / block_values; };
  return blocks_before(values_before_ + values_ + count) - blocks_before(values_before_ + values_);
}

void IndexedTable::write_index(std::ostream& out) const {
  out << rows() << ' ' << items_ << ' ' << values_ << ' ' << skipped_ << ' ' << cut_ << ' '
      << entries_.size() << ' ';
  for (const IndexEntry& entry : entries_) out << entry.row << ' ' << entry.items << ' ';
}

void IndexedTable::read_index(std::istream& in) {
  int64_t scanned = 0;
  size_t entries = 0;
  if (!(in >> scanned >> items_ >> values_ >> skipped_ >> cut_ >> entries) || scanned != rows()) {
    fail("the ranks see different data at {}; give all of them the same files", path());
  }
  entries_.resize(entries);
  for (IndexEntry& entry : entries_) in >> entry.row >> entry.items;
}

}  // namespace meshc::runtime
