// The footer of a Parquet file, a few row groups at a time. Parsed whole, it would take about a
// kilobyte for each column of each row group.
#pragma once

#include <arrow/buffer.h>
#include <parquet/metadata.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace meshc::runtime {

/// Throws `parquet::ParquetException` for a damaged file.
class Footer {
 public:
  /// Keeps the mapped bytes of a whole file.
  explicit Footer(std::shared_ptr<arrow::Buffer> file);

  /// The schema and the number of rows, without any row group.
  const parquet::FileMetaData& outline() const { return *outline_; }
  int64_t row_groups() const { return group_count_; }
  void for_each_row_group(const std::function<void(const parquet::RowGroupMetaData&)>& visit) const;

 private:
  /// The footer as if it had only these row groups.
  std::shared_ptr<parquet::FileMetaData> parse(std::string_view groups, int count) const;

  std::shared_ptr<arrow::Buffer> file_;
  std::string_view before_, groups_, after_;
  int64_t group_count_ = 0;
  std::shared_ptr<parquet::FileMetaData> outline_;
};

}  // namespace meshc::runtime
