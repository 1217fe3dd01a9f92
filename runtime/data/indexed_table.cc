#include "runtime/data/indexed_table.h"

#include "runtime/messages.h"

namespace meshc::runtime {

void IndexedTable::scan(const std::function<void()>& progress, Survey* survey) {
  constexpr int64_t kRowsBetweenReports = 256;
  if (survey != nullptr) *survey = reader_.empty_survey();
  for (int64_t number = 0; number < reader_.table().rows(); ++number) {
    const Row& row = reader_.read(number);
    const int64_t items = index(row);
    items_ += items;
    if (survey != nullptr && items > 0) survey->add(row.cells);
    if (number % kRowsBetweenReports == 0) progress();
  }
  if (survey != nullptr) survey->skipped = skipped_;
  marks_.shrink_to_fit();
  reader_.rest();
}

void IndexedTable::write_index(std::ostream& out) const {
  out << reader_.table().rows() << ' ' << items_ << ' ' << skipped_ << ' ' << marks_.size() << ' ';
  for (const Mark& mark : marks_) out << mark.row << ' ' << mark.items << ' ';
}

void IndexedTable::read_index(std::istream& in) {
  int64_t rows = 0;
  size_t marks = 0;
  if (!(in >> rows >> items_ >> skipped_ >> marks) || rows != reader_.table().rows()) {
    fail("the ranks see different data at {}; give all of them the same files", path());
  }
  marks_.resize(marks);
  for (Mark& mark : marks_) in >> mark.row >> mark.items;
}

}  // namespace meshc::runtime
