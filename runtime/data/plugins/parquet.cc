// Parquet through Apache Arrow's library: which columns a file has, and what is said of damage.
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <malloc.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include <optional>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/formats/table.h"
#include "runtime/data/plugins/arrow_mapping.h"
#include "runtime/data/plugins/arrow_tensors.h"
#include "runtime/data/plugins/parquet_column.h"
#include "runtime/data/plugins/parquet_footer.h"

namespace meshc::runtime {
namespace {

using File = ParquetColumn::File;
using Physical = parquet::Type;

File open_file(const std::string& path) {
  auto file = arrow::io::ReadableFile::Open(path, arrow::system_memory_pool());
  if (!file.ok()) fail("cannot read {}: {}", path, file.status().message());
  return *file;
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
  Column column{.name = name_of(*leaf.schema_node()),
                .is_list = leaf.max_repetition_level() > 0,
                .is_array = leaf.max_repetition_level() > 1};
  const parquet::LogicalType& logical = *leaf.logical_type();
  const Physical::type type = leaf.physical_type();
  if (!logical.is_none() && !logical.is_int() && !logical.is_null()) {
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
    // Only the schema that Arrow leaves beside Parquet's tells a tensor from a list.
    std::shared_ptr<arrow::Schema> own;
    const auto& notes = footer_->outline().key_value_metadata();
    if (!parquet::arrow::FromParquetSchema(&schema, parquet::default_arrow_reader_properties(),
                                           notes, &own)
             .ok())
      return columns;
    for (Column& column : columns) {
      if (const auto field = own->GetFieldByName(column.name))
        note_tensor_shape(*field->type(), column);
    }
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
    ParquetColumn& rows = kept_[column];
    std::optional<size_t> null;
    try {
      null = rows.read(file_, row, values, shape_);
    } catch (const std::exception& error) {
      rows.release_buffers();
      fail("{}: column '{}' is damaged or truncated at row {}: {}", path_, rows.name(), row,
           error.what());
    }
    if (!null) return;
    rows.release_buffers();
    fail(
        "{}: column '{}' has a null inside its list in row {} at position {}; remove or replace it",
        path_, rows.name(), row, *null);
  }

  void release_buffers() override {
    for (ParquetColumn& column : kept_) column.release_buffers();
    file_.reset();
  }

 private:
  [[noreturn]] void refuse(const std::exception& error) const {
    fail("{} is truncated, damaged or not Parquet, so no column or row can be read: {}", path_,
         error.what());
  }

  std::string path_;
  std::unique_ptr<Footer> footer_;  ///< Until `keep`.
  std::vector<ParquetColumn> kept_;
  File file_;
};

}  // namespace

void meshc_open_table_4(const std::string& path, std::unique_ptr<Table>& table) {
  // Else malloc adapts to the size of pages, and keeps several freed ones for each thread.
  constexpr int kLeastMappedBytes = 128 << 10;
  mallopt(M_MMAP_THRESHOLD, kLeastMappedBytes);
  table = std::make_unique<ParquetTable>(path);
}

}  // namespace meshc::runtime
