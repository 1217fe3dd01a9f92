// Arrow's own files and streams, such as `save_to_disk` writes, a batch of rows at a time.
#include <arrow/array/array_nested.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/data/formats/table.h"
#include "runtime/data/plugins/arrow_mapping.h"
#include "runtime/data/plugins/arrow_tensors.h"

namespace meshc::runtime {
namespace {

using TypeId = arrow::Type;
using ReadValue = int64_t (*)(const arrow::ArrayData& values, int64_t index);

template <class T>
int64_t read_value(const arrow::ArrayData& values, int64_t index) {
  if constexpr (std::is_same_v<T, bool>) {
    return arrow::bit_util::GetBit(values.buffers[1]->data(), values.offset + index);
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<int64_t>(double{values.GetValues<T>(1)[index]});
  } else {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant.
    return static_cast<int64_t>(values.GetValues<T>(1)[index]);
  }
}

/// Null unless it is a type of numbers.
ReadValue reader_of(const arrow::DataType& type) {
  switch (type.id()) {
    case TypeId::BOOL:
      return read_value<bool>;
    case TypeId::INT8:
      return read_value<int8_t>;
    case TypeId::UINT8:
      return read_value<uint8_t>;
    case TypeId::INT16:
      return read_value<int16_t>;
    case TypeId::UINT16:
      return read_value<uint16_t>;
    case TypeId::INT32:
      return read_value<int32_t>;
    case TypeId::UINT32:
      return read_value<uint32_t>;
    case TypeId::INT64:
      return read_value<int64_t>;
    case TypeId::UINT64:
      return read_value<uint64_t>;
    case TypeId::FLOAT:
      return read_value<float>;
    case TypeId::DOUBLE:
      return read_value<double>;
    default:
      return nullptr;
  }
}

Column describe_field(const arrow::Field& field) {
  Column column{.name = field.name()};
  const arrow::DataType* inner = field.type().get();
  if (const auto* tensors = as_tensor_type(*inner)) inner = tensors->storage_type().get();
  for (; arrow::is_list(inner->id()); inner = inner->field(0)->type().get())
    column.is_array = std::exchange(column.is_list, true);
  const arrow::DataType& type = *inner;
  if (arrow::is_string(type.id()) || type.id() == TypeId::STRING_VIEW) {
    column.holds = kStrings;
  } else if (reader_of(type) == nullptr) {
    column.holds = "values of type " + field.type()->ToString();
  } else if (arrow::is_floating(type.id())) {
    column.kind = Column::Kind::floats;
  } else {
    column.kind =
        type.id() == TypeId::UINT64 ? Column::Kind::unsigned_integers : Column::Kind::integers;
  }
  note_tensor_shape(*field.type(), column);
  return column;
}

/// The values of one row.
struct Cell {
  const arrow::Array* values;
  int64_t first, count;
};

template <class List>
Cell cell_of_list(const arrow::Array& column, int64_t row) {
  const auto& list = static_cast<const List&>(column);
  return {list.values().get(), list.value_offset(row), list.value_length(row)};
}

Cell cell_of(const arrow::Array& column, int64_t row) {
  switch (column.type_id()) {
    case TypeId::LIST:
      return cell_of_list<arrow::ListArray>(column, row);
    case TypeId::LARGE_LIST:
      return cell_of_list<arrow::LargeListArray>(column, row);
    case TypeId::FIXED_SIZE_LIST:
      return cell_of_list<arrow::FixedSizeListArray>(column, row);
    case TypeId::EXTENSION:
      return cell_of(*static_cast<const arrow::ExtensionArray&>(column).storage(), row);
    default:
      return {&column, row, 1};
  }
}

class ArrowTable final : public Table {
 public:
  explicit ArrowTable(std::string path) : path_(std::move(path)), bytes_(map_file(path_)) {
    options_.use_threads = false;
    options_.memory_pool = arrow::system_memory_pool();
    if (std::string_view(*bytes_).starts_with("ARROW1")) {
      open_footer();
      schema_ = file_->schema();
    } else {
      arrow::io::BufferReader stream(bytes_);
      schema_ = take(arrow::ipc::ReadSchema(&stream, &dictionaries_));
    }
  }

  int64_t rows() const override { return rows_; }

  std::vector<Column> columns() const override {
    std::vector<Column> columns;
    for (const auto& field : schema_->fields()) columns.push_back(describe_field(*field));
    return columns;
  }

  void keep(const std::vector<int>& columns) override {
    std::vector<int>& included = options_.included_fields = columns;
    std::ranges::sort(included);
    included.erase(std::unique(included.begin(), included.end()), included.end());
    for (const int column : columns) {
      kept_.push_back(static_cast<int>(std::ranges::find(included, column) - included.begin()));
    }
    if (file_) {
      open_footer();
      for (int number = 0; number < file_->num_record_batches(); ++number) add_batch(number);
      return;
    }
    arrow::io::BufferReader stream(bytes_);
    for (int64_t offset = 0;; offset = take(stream.Tell())) {
      const auto message = take(arrow::ipc::ReadMessage(&stream));
      if (!message) break;
      if (message->type() == arrow::ipc::MessageType::RECORD_BATCH) add_batch(offset);
    }
  }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    const Batch& batch = std::ranges::upper_bound(batches_, row, {}, &Batch::first_row)[-1];
    if (!loaded_ || loaded_place_ != batch.place) load(batch.place);
    const std::shared_ptr<arrow::Array> array = loaded_->column(kept_[column]);
    values.clear();
    shape_.clear();
    if (array->IsNull(row - batch.first_row)) return;
    if (append(cell_of(*array, row - batch.first_row), 0, values)) return;
    fail(
        "{}: column '{}' has a null inside its list in row {} at position {}; remove or replace it",
        path_, loaded_->column_name(kept_[column]), row, values.size());
  }

  void release_buffers() override { loaded_.reset(); }

 private:
  /// Its place is its number in a file, and its offset in a stream.
  struct Batch {
    int64_t first_row, place;
  };

  /// Stops at a null, and gives false.
  bool append(const Cell& cell, size_t axis, std::vector<int64_t>& values) {
    shape_.meet(axis, cell.count);
    const ReadValue read_one = reader_of(*cell.values->type());
    for (int64_t i = cell.first; i < cell.first + cell.count; ++i) {
      if (cell.values->IsNull(i)) return false;
      if (read_one != nullptr) {
        values.push_back(read_one(*cell.values->data(), i));
      } else if (!append(cell_of(*cell.values, i), axis + 1, values)) {
        return false;
      }
    }
    return true;
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) fail("{} is truncated, damaged or not Arrow: {}", path_, status.message());
  }
  template <class T>
  T take(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  void open_footer() {
    file_ = take(arrow::ipc::RecordBatchFileReader::Open(
        std::make_shared<arrow::io::BufferReader>(bytes_), options_));
  }

  void add_batch(int64_t place) {
    load(place);
    batches_.push_back({rows_, place});
    rows_ += loaded_->num_rows();
  }

  void load(int64_t place) {
    loaded_.reset();
    arrow::io::BufferReader stream(arrow::SliceBuffer(bytes_, file_ ? 0 : place));
    auto batch =
        take(file_ ? file_->ReadRecordBatch(static_cast<int>(place))
                   : arrow::ipc::ReadRecordBatch(schema_, &dictionaries_, options_, &stream));
    check(batch->ValidateFull());
    loaded_ = std::move(batch);
    loaded_place_ = place;
  }

  std::string path_;
  std::shared_ptr<arrow::Buffer> bytes_;
  arrow::ipc::IpcReadOptions options_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;  ///< Null for a stream.
  arrow::ipc::DictionaryMemo dictionaries_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int> kept_;  ///< Their places in a batch.
  std::vector<Batch> batches_;
  int64_t rows_ = 0;
  std::shared_ptr<arrow::RecordBatch> loaded_;
  int64_t loaded_place_ = 0;
};

}  // namespace

void meshc_open_arrow_4(const std::string& path, std::unique_ptr<Table>& table) {
  table = std::make_unique<ArrowTable>(path);
}

}  // namespace meshc::runtime
