// The rows of one column of a Parquet file. It is decoded one page at a time, so a row group of any
// size takes the same memory, and a row is found again by the page in which it starts.
#pragma once

#include <arrow/io/interfaces.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/formats/table.h"

namespace meshc::runtime {

/// Throws `parquet::ParquetException` for a damaged file.
class ParquetColumn {
 public:
  using File = std::shared_ptr<arrow::io::RandomAccessFile>;

  /// One column of one row group.
  struct Chunk {
    int64_t first_row, end_row;
    int64_t begin, end;  ///< Bytes in the file.
    int64_t levels;
    parquet::Compression::type codec;
    bool has_dictionary = false;  ///< Known once its first page is read, since writers may not say.
  };

  ParquetColumn(const parquet::ColumnDescriptor& leaf, const Column& column, int64_t row_groups);
  ParquetColumn(ParquetColumn&&) noexcept;
  ~ParquetColumn();

  /// Of the next row group, which has `count` rows. All come before the first `read`.
  void add_chunk(const parquet::ColumnChunkMetaData& chunk, int64_t count);

  const std::string& name() const { return name_; }
  int64_t rows() const { return chunks_.empty() ? 0 : chunks_.back().end_row; }

  /// Returns the position of the first null within the list, if there is one.
  std::optional<size_t> read(const File& file, int64_t row, std::vector<int64_t>& values,
                             ArrayShape& shape);
  /// Gives up the page that is being decoded.
  void release_buffers();

 private:
  struct Cursor;
  /// A data page, and the first row that starts in it or after it.
  struct PageLocation {
    int64_t offset, row;
  };

  /// Made anew, because a file's own schema would be kept for each of thousands of files.
  parquet::ColumnDescriptor leaf() const;
  void seek(const File& file, int64_t row);
  /// An element begins at `axis`, so the lists within that end.
  void begin_element(int axis, ArrayShape& shape);
  bool has_level();
  /// A batch never spans two pages.
  bool decode_more();
  /// Of the pages before a row, the last is the best.
  void remember(PageLocation page);

  std::string name_;
  parquet::Type::type type_;
  bool is_list_, is_unsigned_;
  int16_t axes_, value_level_;
  int element_level_;
  std::vector<Chunk> chunks_;
  std::vector<PageLocation> page_index_;  ///< Those seen so far, in order.
  std::unique_ptr<Cursor> cursor_;
  /// Of the lists that are open along each axis of an array.
  std::vector<int64_t> lengths_;
};

}  // namespace meshc::runtime
