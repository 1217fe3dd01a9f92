// The tensors of a safetensors file as columns, for inputs that it does not hold as they are.
#include <algorithm>
#include <bit>
#include <limits>

#include "runtime/base/messages.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/data/formats/formats.h"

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
      // Rows of no width take no bytes, so a small file could hold any number of them.
      const bool has_rows =
          tensor.shape.size() == 1 || (tensor.shape.size() == 2 && tensor.shape[1] > 0);
      if (tensor.dtype == nullptr || !has_rows) {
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
    const int64_t count = std::ssize(values);
    if (tensor.dtype->to_ids == nullptr) {
      floats_.resize(count);
      tensor.read(row * count, count, floats_.data());
      std::ranges::transform(floats_, values.begin(),
                             [](double number) { return std::bit_cast<int64_t>(number); });
      return;
    }
    ids_.resize(count);
    tensor.read(row * count, count, ids_.data());
    const auto unfit = std::ranges::find(ids_, std::numeric_limits<int32_t>::min());
    if (unfit != ids_.end()) {
      fail("{}: tensor '{}' holds {} in row {}, which does not fit 32 bits", file_.path(),
           tensor.name, tensor.text_at(row * count + (unfit - ids_.begin())), row);
    }
    std::ranges::copy(ids_, values.begin());
  }

  void release_buffers() override {
    floats_ = std::vector<float>();
    ids_ = std::vector<int32_t>();
  }

 private:
  SafetensorsReader file_;
  std::vector<const StoredTensor*> kept_;
  std::vector<float> floats_;
  std::vector<int32_t> ids_;
};

}  // namespace

std::unique_ptr<Table> open_safetensors_table(const std::string& path) {
  return std::make_unique<SafetensorsTable>(path);
}

}  // namespace meshc::runtime
