#include "runtime/data/plugins/parquet_column.h"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <fmt/format.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <utility>

namespace meshc::runtime {
namespace {

using Chunk = ParquetColumn::Chunk;
using File = ParquetColumn::File;
using Physical = parquet::Type;

parquet::ReaderProperties properties() {
  // Arrow's own allocator keeps what is freed.
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  properties.set_page_checksum_verification(true);
  return properties;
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

}  // namespace

/// A position in a chunk, with the levels and values that are decoded ahead of it.
struct ParquetColumn::Cursor {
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

  /// Skips the rest of the batch, unless the row `wanted` starts in it.
  bool skip_batch_before(int64_t wanted) {
    const int64_t starts = std::count(repetitions.begin() + level, repetitions.begin() + levels, 0);
    if (row + starts > wanted) return false;
    row += starts;
    level = levels;
    return true;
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

ParquetColumn::ParquetColumn(const parquet::ColumnDescriptor& leaf, const Column& column,
                             int64_t row_groups)
    : name_(column.name),
      type_(leaf.physical_type()),
      is_list_(column.is_list),
      is_unsigned_(column.kind == Column::Kind::unsigned_integers),
      axes_(leaf.max_repetition_level()),
      value_level_(leaf.max_definition_level()),
      element_level_(element_level(leaf)) {
  chunks_.reserve(row_groups);
}

ParquetColumn::ParquetColumn(ParquetColumn&&) noexcept = default;
ParquetColumn::~ParquetColumn() = default;

void ParquetColumn::add_chunk(const parquet::ColumnChunkMetaData& chunk, int64_t count) {
  const int64_t levels = chunk.num_values();
  if (count < 0 || count > INT64_MAX - rows() ||
      (is_list_ && count > 0 ? levels < count : levels != count)) {
    throw parquet::ParquetException(
        fmt::format("the row group at row {} claims {} rows, but {} values of column '{}'", rows(),
                    count, levels, name_));
  }
  if (count == 0) return;
  int64_t begin = chunk.data_page_offset();
  if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0) {
    begin = std::min(begin, chunk.dictionary_page_offset());
  }
  const int64_t bytes = chunk.total_compressed_size();
  if (begin < 0 || bytes < 0 || bytes > INT64_MAX - begin) {
    throw parquet::ParquetException(
        fmt::format("the row group at row {} puts column '{}' outside the file", rows(), name_));
  }
  chunks_.push_back({rows(), rows() + count, begin, begin + bytes, levels, chunk.compression()});
}

std::optional<size_t> ParquetColumn::read(const File& file, int64_t row,
                                          std::vector<int64_t>& values, ArrayShape& shape) {
  values.clear();
  shape.clear();
  if (axes_ > 1) lengths_.assign(axes_, 1);
  if (!cursor_ || cursor_->row != row || row == cursor_->chunk->end_row) seek(file, row);
  Cursor& at = *cursor_;
  if (!has_level()) throw parquet::ParquetException("its pages end early");
  ++at.row;
  do {
    if (const int repetition = at.repetitions[at.level]; axes_ > 1 && repetition > 0)
      begin_element(std::min<int>(repetition, axes_) - 1, shape);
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
  for (size_t axis = 0; axis < lengths_.size(); ++axis) shape.meet(axis, lengths_[axis]);
  return std::nullopt;
}

void ParquetColumn::begin_element(int axis, ArrayShape& shape) {
  ++lengths_[axis];
  for (int inner = axis + 1; inner < axes_; ++inner)
    shape.meet(inner, std::exchange(lengths_[inner], 1));
}

void ParquetColumn::release_buffers() { cursor_.reset(); }

parquet::ColumnDescriptor ParquetColumn::leaf() const {
  return {parquet::schema::PrimitiveNode::Make(name_, parquet::Repetition::OPTIONAL, type_),
          value_level_, axes_};
}

void ParquetColumn::seek(const File& file, int64_t row) {
  Chunk& chunk = *std::ranges::upper_bound(chunks_, row, {}, &Chunk::end_row);
  PageLocation start{chunk.begin, chunk.first_row};
  const auto after = std::ranges::upper_bound(page_index_, row, {}, &PageLocation::row);
  if (after != page_index_.begin() && after[-1].row > chunk.first_row) start = after[-1];
  if (!cursor_ || cursor_->chunk != &chunk || cursor_->row > row || cursor_->row < start.row) {
    cursor_.reset();
    cursor_ = std::make_unique<Cursor>(Cursor{.leaf = leaf(), .chunk = &chunk, .row = start.row});
    auto pages = std::make_unique<Pages>(file, cursor_->leaf, chunk, start.offset);
    cursor_->pages = pages.get();
    cursor_->reader =
        parquet::ColumnReader::Make(&cursor_->leaf, std::move(pages), arrow::system_memory_pool());
  }
  Cursor& at = *cursor_;
  while (has_level() && at.skip_batch_before(row)) {
  }
  while (has_level() && (at.row < row || at.repetitions[at.level] != 0)) {
    at.row += at.repetitions[at.level] == 0 ? 1 : 0;
    at.value += at.definitions[at.level++] == value_level_ ? 1 : 0;
  }
}

bool ParquetColumn::has_level() { return cursor_->level < cursor_->levels || decode_more(); }

bool ParquetColumn::decode_more() {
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

void ParquetColumn::remember(PageLocation page) {
  const Chunk& chunk = *cursor_->chunk;
  if (page.row <= chunk.first_row || page.row >= chunk.end_row) return;
  const auto place = std::ranges::lower_bound(page_index_, page.row, {}, &PageLocation::row);
  if (place == page_index_.end() || place->row != page.row) {
    page_index_.insert(place, page);
  } else {
    place->offset = std::max(place->offset, page.offset);
  }
}

}  // namespace meshc::runtime
