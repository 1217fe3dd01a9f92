// The tensors of a safetensors file as columns, for inputs that it does not hold as they are.
#include <algorithm>
#include <bit>
#include <limits>

#include "runtime/data/formats/formats.h"
#include "runtime/messages.h"
#include "runtime/safetensors/reader.h"

namespace meshc::runtime {
namespace {

class SafetensorsTable final : public Table {
 public:
  explicit SafetensorsTable(const std::string& path) : file_(path) {}

  int64_t rows() const override { return kept_.empty() ? 0 : kept_[0]->shape[0]; }

  std::vector<Column> columns() const override {
    std::vector<Column> columns;
    for (const std::string& name : file_.names()) {
      const StoredTensor& tensor = *file_.find(name);
      Column& column =
          columns.emplace_back(Column{.name = name, .is_list = tensor.shape.size() > 1});
      if (tensor.dtype == nullptr || tensor.shape.empty() || tensor.shape.size() > 2) {
        column.holds =
            fmt::format("{} of shape [{}]", tensor.dtype_name, fmt::join(tensor.shape, ", "));
      } else {
        column.kind =
            tensor.dtype->to_ids == nullptr ? Column::Kind::floats : Column::Kind::integers;
      }
    }
    return columns;
  }

  void keep(const std::vector<int>& columns) override {
    const std::vector<std::string> names = file_.names();
    for (const int column : columns) {
      const StoredTensor& tensor = *kept_.emplace_back(file_.find(names[column]));
      if (tensor.shape[0] == rows()) continue;
      fail("{}: tensor '{}' has {} rows, but '{}' has {}", file_.path(), tensor.name,
           tensor.shape[0], kept_[0]->name, rows());
    }
  }

  void read(int column, int64_t row, std::vector<int64_t>& values) override {
    const StoredTensor& tensor = *kept_[column];
    values.resize(tensor.shape.size() > 1 ? tensor.shape[1] : 1);
    int64_t index = row * std::ssize(values);
    for (int64_t& value : values) {
      value = tensor.dtype->to_ids == nullptr ? float_at(tensor, index) : id_at(tensor, index, row);
      ++index;
    }
  }

 private:
  static int64_t float_at(const StoredTensor& tensor, int64_t index) {
    float number = 0;
    tensor.read(index, 1, &number);
    return std::bit_cast<int64_t>(static_cast<double>(number));
  }

  int64_t id_at(const StoredTensor& tensor, int64_t index, int64_t row) const {
    int32_t id = 0;
    tensor.read(index, 1, &id);
    if (id != std::numeric_limits<int32_t>::min()) return id;
    fail("{}: tensor '{}' holds {} in row {}, which does not fit 32 bits", file_.path(),
         tensor.name, tensor.text_at(index), row);
  }

  SafetensorsReader file_;
  std::vector<const StoredTensor*> kept_;
};

}  // namespace

std::unique_ptr<Table> open_safetensors_table(const std::string& path) {
  return std::make_unique<SafetensorsTable>(path);
}

}  // namespace meshc::runtime
