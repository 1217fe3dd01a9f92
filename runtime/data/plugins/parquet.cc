// Parquet through Apache Arrow's library. A column is decoded one page at a time, so a row group
// of any size takes the same memory, and a row is found again by the page in which it starts.
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <malloc.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <type_traits>
#include <utility>

#include "runtime/data/plugins/parquet_footer.h"
#include "runtime/data/table.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

using File = std::shared_ptr<arrow::io::RandomAccessFile>;
using Physical = parquet::Type;

parquet::ReaderProperties properties() {
  // Arrow's own allocator keeps what is freed.
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  properties.set_page_checksum_verification(true);
  return properties;
}

File open_file(const std::string& path) {
  auto file = arrow::io::ReadableFile::Open(path, arrow::system_memory_pool());
  if (!file.ok()) fail("cannot read {}: {}", path, file.status().message());
  return *file;
}

std::shared_ptr<arrow::Buffer> map_file(const std::string& path) {
  const auto map = [&]() -> arrow::Result<std::shared_ptr<arrow::Buffer>> {
    ARROW_ASSIGN_OR_RAISE(auto file,
                          arrow::io::MemoryMappedFile::Open(path, arrow::io::FileMode::READ));
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
    return file->ReadAt(0, size);
  };
  auto bytes = map();
  if (!bytes.ok()) fail("cannot read {}: {}", path, bytes.status().message());
  return *bytes;
}

/// Whether a node only spells out a list, as `list` and `element` do in `ids.list.element`.
bool is_part_of_list(const parquet::schema::Node& node) {
  const auto is_list = [](const parquet::schema::Node* group) {
    return group != nullptr && group->logical_type()->is_list();
  };
  const auto& parent = static_cast<const parquet::schema::GroupNode&>(*node.parent());
  if (is_list(&parent)) return true;
  // Older writers repeat a struct itself, under one of these names.
  const bool is_struct =
      parent.field_count() > 1 || parent.name() == "array" || parent.name().ends_with("_tuple");
  return is_list(parent.parent()) && !is_struct;
}

/// A field of a struct is `struct.field`, wherever lists lie.
std::string name_of(const parquet::schema::Node& node) {
  if (node.parent()->parent() == nullptr) return node.name();
  return name_of(*node.parent()) + (is_part_of_list(node) ? "" : "." + node.name());
}

Column describe(const parquet::ColumnDescriptor& leaf) {
  Column column{.name = name_of(*leaf.schema_node()), .is_list = leaf.max_repetition_level() > 0};
  const parquet::LogicalType& logical = *leaf.logical_type();
  const Physical::type type = leaf.physical_type();
  if (leaf.max_repetition_level() > 1) {
    column.holds = "nested lists";
  } else if (!logical.is_none() && !logical.is_int() && !logical.is_null()) {
    column.holds = "values of type " + logical.ToString();
  } else if (type == Physical::FLOAT || type == Physical::DOUBLE) {
    column.kind = Column::Kind::floats;
  } else if (type == Physical::INT32 || type == Physical::INT64 || type == Physical::BOOLEAN) {
    const bool is_unsigned = leaf.sort_order() == parquet::SortOrder::UNSIGNED;
    column.kind = is_unsigned ? Column::Kind::unsigned_integers : Column::Kind::integers;
  } else {
    column.holds = "values of type " + parquet::TypeToString(type);
  }
  return column;
}

/// The least definition level at which a list has an element, be it null.
int element_level(const parquet::ColumnDescriptor& leaf) {
  int level = leaf.max_definition_level();
  if (leaf.max_repetition_level() == 0) return level;
  for (const auto* node = leaf.schema_node().get(); !node->is_repeated(); node = node->parent()) {
    if (node->is_optional()) --level;
  }
  return level;
}

/// One column of one row group.
struct Chunk {
  int64_t first_row, end_row;
  int64_t begin, end;  ///< Bytes in the file.
  int64_t levels;
  parquet::Compression::type codec;
  bool has_dictionary = false;  ///< Known once its first page is read, since writers may not say.
};

/// A data page, and the first row that starts in it or after it.
struct Landmark {
  int64_t offset, row;
};

/// Part of a file. Arrow's own buffered stream loses its position after a peek.
class Bytes final : public arrow::io::InputStream {
 public:
  Bytes(File file, int64_t begin, int64_t end) : file_(std::move(file)), at_(begin), end_(end) {}

  int64_t position() const { return at_; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return at_; }
  arrow::Result<std::string_view> Peek(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(peeked_, file_->ReadAt(at_, std::min(count, end_ - at_)));
    return std::string_view(*peeked_);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(auto bytes, file_->ReadAt(at_, std::min(count, end_ - at_)));
    at_ += bytes->size();
    return bytes;
  }
  arrow::Result<int64_t> Read(int64_t count, void* out) override {
    ARROW_ASSIGN_OR_RAISE(count, file_->ReadAt(at_, std::min(count, end_ - at_), out));
    at_ += count;
    return count;
  }

 private:
  File file_;
  int64_t at_, end_;
  std::shared_ptr<arrow::Buffer> peeked_;
};

/// A chunk's dictionary, if it has one, and then its pages from a given one on.
class Pages final : public parquet::PageReader {
 public:
  Pages(const File& file, const parquet::ColumnDescriptor& leaf, Chunk& chunk, int64_t begin)
      : chunk_(&chunk), stream_(std::make_shared<Bytes>(file, begin, chunk.end)) {
    pages_ = Open(stream_, chunk.levels, chunk.codec, properties(), leaf);
    if (begin == chunk.begin || !chunk.has_dictionary) return;
    dictionary_ = Open(std::make_shared<Bytes>(file, chunk.begin, begin), chunk.levels, chunk.codec,
                       properties(), leaf);
  }

  std::shared_ptr<parquet::Page> NextPage() override {
    if (!std::exchange(has_started_, true) && dictionary_) return dictionary_->NextPage();
    offset_ = stream_->position();
    std::shared_ptr<parquet::Page> page = pages_->NextPage();
    if (page && page->type() == parquet::PageType::DICTIONARY_PAGE) chunk_->has_dictionary = true;
    return page;
  }
  void set_max_page_header_size(uint32_t size) override { pages_->set_max_page_header_size(size); }

  /// Of the page that came last.
  int64_t offset() const { return offset_; }

 private:
  Chunk* chunk_;
  int64_t offset_ = 0;
  std::shared_ptr<Bytes> stream_;
  std::unique_ptr<PageReader> dictionary_, pages_;
  bool has_started_ = false;
};

/// A position in a chunk, with the levels and values that are decoded ahead of it.
struct Cursor {
  static constexpr int kBatch = 2048;

  template <class Reader>
  void decode(bool is_unsigned) {
    using Stored = typename Reader::T;
    std::array<Stored, kBatch> stored;
    int64_t count = 0;
    levels = static_cast<Reader&>(*reader).ReadBatch(kBatch, definitions.data(), repetitions.data(),
                                                     stored.data(), &count);
    std::transform(stored.begin(), stored.begin() + count, values.begin(), [&](Stored x) {
      if constexpr (std::is_floating_point_v<Stored>) {
        return std::bit_cast<int64_t>(static_cast<double>(x));
      } else if constexpr (std::is_same_v<Stored, int32_t>) {
        return is_unsigned ? int64_t{static_cast<uint32_t>(x)} : int64_t{x};
      } else {
        return static_cast<int64_t>(x);
      }
    });
    level = value = 0;
  }

  parquet::ColumnDescriptor leaf;
  const Chunk* chunk = nullptr;
  const Pages* pages = nullptr;
  std::shared_ptr<parquet::ColumnReader> reader;
  int64_t row = 0;  ///< The next to start.
  int64_t levels = 0, level = 0, value = 0;
  std::array<int16_t, kBatch> definitions{}, repetitions{};
  std::array<int64_t, kBatch> values{};
};

class ColumnRows {
 public:
  ColumnRows(const parquet::ColumnDescriptor& leaf, const Column& column, int64_t row_groups)
      : name_(column.name),
        type_(leaf.physical_type()),
        is_list_(column.is_list),
        is_unsigned_(column.kind == Column::Kind::unsigned_integers),
        value_level_(leaf.max_definition_level()),
        element_level_(element_level(leaf)) {
    chunks_.reserve(row_groups);
  }

  void add_chunk(const parquet::ColumnChunkMetaData& chunk, int64_t count) {
    const int64_t levels = chunk.num_values();
    if (count < 0 || count > INT64_MAX - rows() ||
        (is_list_ && count > 0 ? levels < count : levels != count)) {
      throw parquet::ParquetException(
          fmt::format("the row group at row {} claims {} rows, but {} values of column '{}'",
                      rows(), count, levels, name_));
    }
    if (count == 0) return;
    int64_t begin = chunk.data_page_offset();
    if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0) {
      begin = std::min(begin, chunk.dictionary_page_offset());
    }
    chunks_.push_back({rows(), rows() + count, begin, begin + chunk.total_compressed_size(), levels,
                       chunk.compression()});
  }

  const std::string& name() const { return name_; }
  int64_t rows() const { return chunks_.empty() ? 0 : chunks_.back().end_row; }
  void rest() { cursor_.reset(); }

  /// Returns the position of the first null within the list, if there is one.
  std::optional<size_t> read(const File& file, int64_t row, std::vector<int64_t>& values) {
    values.clear();
    if (!cursor_ || cursor_->row != row || row == cursor_->chunk->end_row) seek(file, row);
    Cursor& at = *cursor_;
    if (!has_level()) throw parquet::ParquetException("its pages end early");
    ++at.row;
    do {
      const int definition = at.definitions[at.level++];
      if (definition == value_level_) {
        values.push_back(at.values[at.value++]);
      } else if (definition >= element_level_) {
        return values.size();
      }
    } while (is_list_ && has_level() && at.repetitions[at.level] != 0);
    if (at.row == at.chunk->end_row && has_level()) {
      throw parquet::ParquetException("its pages hold more rows than their row group claims");
    }
    return std::nullopt;
  }

 private:
  /// Made anew, because a file's own schema would be kept for each of thousands of files.
  parquet::ColumnDescriptor leaf() const {
    return {parquet::schema::PrimitiveNode::Make(name_, parquet::Repetition::OPTIONAL, type_),
            value_level_, static_cast<int16_t>(is_list_ ? 1 : 0)};
  }

  void seek(const File& file, int64_t row) {
    Chunk& chunk = *std::ranges::upper_bound(chunks_, row, {}, &Chunk::end_row);
    Landmark start{chunk.begin, chunk.first_row};
    const auto after = std::ranges::upper_bound(landmarks_, row, {}, &Landmark::row);
    if (after != landmarks_.begin() && after[-1].row > chunk.first_row) start = after[-1];
    if (!cursor_ || cursor_->chunk != &chunk || cursor_->row > row || cursor_->row < start.row) {
      cursor_.reset();
      cursor_ = std::make_unique<Cursor>(Cursor{.leaf = leaf(), .chunk = &chunk, .row = start.row});
      auto pages = std::make_unique<Pages>(file, cursor_->leaf, chunk, start.offset);
      cursor_->pages = pages.get();
      cursor_->reader = parquet::ColumnReader::Make(&cursor_->leaf, std::move(pages),
                                                    arrow::system_memory_pool());
    }
    Cursor& at = *cursor_;
    while (has_level() && (at.row < row || at.repetitions[at.level] != 0)) {
      at.row += at.repetitions[at.level] == 0 ? 1 : 0;
      at.value += at.definitions[at.level++] == value_level_ ? 1 : 0;
    }
  }

  bool has_level() { return cursor_->level < cursor_->levels || decode_more(); }

  /// A batch never spans two pages.
  bool decode_more() {
    Cursor& at = *cursor_;
    const int64_t last_page = at.pages->offset();
    if (!at.reader->HasNext()) return false;
    if (at.pages->offset() != last_page) remember({at.pages->offset(), at.row});
    switch (type_) {
      case Physical::BOOLEAN:
        at.decode<parquet::BoolReader>(is_unsigned_);
        break;
      case Physical::INT32:
        at.decode<parquet::Int32Reader>(is_unsigned_);
        break;
      case Physical::INT64:
        at.decode<parquet::Int64Reader>(is_unsigned_);
        break;
      case Physical::FLOAT:
        at.decode<parquet::FloatReader>(is_unsigned_);
        break;
      default:
        at.decode<parquet::DoubleReader>(is_unsigned_);
    }
    return at.levels > 0;
  }

  /// Of the pages before a row, the last is the best.
  void remember(Landmark page) {
    const Chunk& chunk = *cursor_->chunk;
    if (page.row <= chunk.first_row || page.row >= chunk.end_row) return;
    const auto place = std::ranges::lower_bound(landmarks_, page.row, {}, &Landmark::row);
    if (place == landmarks_.end() || place->row != page.row) {
      landmarks_.insert(place, page);
    } else {
      place->offset = std::max(place->offset, page.offset);
    }
  }

  std::string name_;
  Physical::type type_;
  bool is_list_, is_unsigned_;
  int16_t value_level_;
  int element_level_;
  std::vector<Chunk> chunks_;
  std::vector<Landmark> landmarks_;  ///< Those seen so far, in order.
  std::unique_ptr<Cursor> cursor_;
};

class ParquetTable final : public Table {
 public:
  explicit ParquetTable(std::string path) : path_(std::move(path)) {
    try {
      footer_ = std::make_unique<Footer>(map_file(path_));
    } catch (const parquet::ParquetException& error) {
      refuse(error);
    }
  }

  int64_t rows() const override { return kept_.empty() ? 0 : kept_[0].rows(); }

  /// A field with several leaves, such as a struct, gives a column for each.
  std::vector<Column> columns() const override {
    const parquet::SchemaDescriptor& schema = *footer_->outline().schema();
    std::vector<Column> columns(schema.num_columns());
    for (int i = 0; i < schema.num_columns(); ++i) columns[i] = describe(*schema.Column(i));
    return columns;
  }

  void keep(const std::vector<int>& indices) override {
    const std::vector<Column> all = columns();
    kept_.reserve(indices.size());
    try {
      const parquet::FileMetaData& outline = footer_->outline();
      for (const int index : indices) {
        kept_.emplace_back(*outline.schema()->Column(index), all[index], footer_->row_groups());
      }
      footer_->for_each_row_group([&](const parquet::RowGroupMetaData& group) {
        for (size_t i = 0; i < kept_.size(); ++i) {
          kept_[i].add_chunk(*group.ColumnChunk(indices[i]), group.num_rows());
        }
      });
      // Some old writers leave the total at 0.
      if (!kept_.empty() && outline.num_rows() != 0 && outline.num_rows() != rows()) {
        throw parquet::ParquetException(
            fmt::format("it claims {} rows, but its row groups {}", outline.num_rows(), rows()));
      }
    } catch (const parquet::ParquetException& error) {
      refuse(error);
    }
    footer_.reset();
  }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    if (!file_) file_ = open_file(path_);
    ColumnRows& rows = kept_[column];
    std::optional<size_t> null;
    try {
      null = rows.read(file_, row, values);
    } catch (const std::exception& error) {
      rows.rest();
      fail("{}: column '{}' is damaged or truncated at row {}: {}", path_, rows.name(), row,
           error.what());
    }
    if (!null) return;
    rows.rest();
    fail(
        "{}: column '{}' has a null inside its list in row {} at position {}; remove or replace it",
        path_, rows.name(), row, *null);
  }

  void rest() override {
    for (ColumnRows& column : kept_) column.rest();
    file_.reset();
  }

 private:
  [[noreturn]] void refuse(const std::exception& error) const {
    fail("{} is truncated, damaged or not Parquet, so no column or row can be read: {}", path_,
         error.what());
  }

  std::string path_;
  std::unique_ptr<Footer> footer_;  ///< Until `keep`.
  std::vector<ColumnRows> kept_;
  File file_;
};

}  // namespace

void meshc_open_table_2(const std::string& path, std::unique_ptr<Table>& table) {
  // Else malloc adapts to the size of pages, and keeps several freed ones for each thread.
  constexpr int kLeastMappedBytes = 128 << 10;
  mallopt(M_MMAP_THRESHOLD, kLeastMappedBytes);
  table = std::make_unique<ParquetTable>(path);
}

}  // namespace meshc::runtime
