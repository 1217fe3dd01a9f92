// Rows from a safetensors file that holds one tensor for each input.
#include <algorithm>
#include <array>
#include <cstddef>
#include <ranges>

#include "runtime/base/messages.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/data/sources/row_shapes.h"
#include "runtime/data/sources/source.h"
#include "runtime/data/sources/valid_values.h"

namespace meshc::runtime {
namespace {

bool has_shape_for(const StoredTensor& tensor, const Input& input) {
  const size_t row_axes = input.example_rank > 0 ? 1 : 0;
  return tensor.shape.size() >= row_axes &&
         fills_row(std::span(tensor.shape).subspan(row_axes), input);
}

std::string needed_shape(const Input& input) {
  const std::string row = describe_row(input);
  if (input.example_rank == 0) return fmt::format("[{}]", row);
  return row.empty() ? "[rows]" : fmt::format("[rows, {}]", row);
}

/// Pictures are stored so, and feed an input of floats as they are.
bool holds_bytes(const StoredTensor& tensor) { return tensor.dtype_name == "U8"; }

int64_t find_invalid_id(const int32_t* ids, int64_t count, const Input& input) {
  return std::find_if_not(ids, ids + count, [&](int32_t id) { return is_valid_id(id, input); }) -
         ids;
}

class SafetensorsSource final : public Source {
 public:
  SafetensorsSource(const std::string& path, const std::vector<Input>& inputs,
                    const DataOptions& options, Pass pass)
      : file_(path), inputs_(inputs) {
    for (const Input& input : inputs) {
      const bool is_optional =
          pass == Pass::prediction && input.is_label && !options.columns.contains(input.name);
      if (!options.reads(input) || (is_optional && file_.find(input.name) == nullptr)) {
        tensors_.push_back(nullptr);
        continue;
      }
      const StoredTensor& tensor = tensor_for(input, options.column_for(input));
      tensors_.push_back(&tensor);
      if (input.example_rank > 0) agree_on_rows(tensor);
    }
  }

  int64_t rows() const override { return counted_ == nullptr ? 1 : counted_->shape[0]; }

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    if (tensors_[input] == nullptr) {
      std::fill_n(static_cast<int32_t*>(out), count, inputs_[input].is_label ? kNoLabel : 0);
      return;
    }
    const int64_t row = sample.row;
    const Input& wanted = inputs_[input];
    const StoredTensor& tensor = *tensors_[input];
    const int64_t begin = row * row_length(wanted) + first;
    int64_t bad = 0;
    if (wanted.type == Type::f32) {
      auto* floats = static_cast<float*>(out);
      if (holds_bytes(tensor)) {
        std::copy_n(reinterpret_cast<const uint8_t*>(tensor.data) + begin, count, floats);
      } else {
        tensor.read(begin, count, floats);
      }
      const auto is_valid = [&](float value) { return is_valid_float(value, wanted); };
      bad = std::find_if_not(floats, floats + count, is_valid) - floats;
    } else {
      tensor.read(begin, count, static_cast<int32_t*>(out));
      bad = find_invalid_id(static_cast<int32_t*>(out), count, wanted);
    }
    if (bad < count) {
      fail("{}: tensor '{}' holds {} in row {} at position {}, but input '{}' takes {}",
           file_.path(), tensor.name, tensor.text_at(begin + bad), row, first + bad, wanted.name,
           valid_values(wanted));
    }
    // Whoever reads the start of a row answers for all of it.
    if (first == 0 && !wanted.limited_by.empty()) check_label_count(tensor, wanted, row);
  }

 private:
  void check_label_count(const StoredTensor& tensor, const Input& input, int64_t row) const {
    const int64_t length = row_length(input);
    std::array<int32_t, 256> labels{};
    int64_t counted = 0;
    for (int64_t done = 0; done < length; done += std::ssize(labels)) {
      const int64_t count = std::min(length - done, std::ssize(labels));
      tensor.read(row * length + done, count, labels.data());
      counted += count - std::count(labels.begin(), labels.begin() + count, kNoLabel);
    }
    if (counted <= input.most_labels) return;
    fail("{}: tensor '{}' {}", file_.path(), tensor.name, too_many_labels(input, counted, row));
  }

  const StoredTensor& tensor_for(const Input& input, const std::string& name) const {
    const StoredTensor* tensor = file_.find(name);
    if (tensor == nullptr) {
      fail("{} has no tensor '{}'; it holds: {}; choose one with --column {}=NAME", file_.path(),
           name, list_names(file_.names()), input.name);
    }
    if (!holds_bytes(*tensor)) file_.require_kind(*tensor, input.type);
    if (!has_shape_for(*tensor, input)) {
      fail("{}: tensor '{}' has shape [{}], but input '{}' needs {}", file_.path(), name,
           fmt::join(tensor->shape, ", "), input.name, needed_shape(input));
    }
    return *tensor;
  }

  void agree_on_rows(const StoredTensor& tensor) {
    if (counted_ == nullptr) counted_ = &tensor;
    if (tensor.shape[0] != rows()) {
      fail("{}: tensor '{}' has {} rows, but '{}' has {}", file_.path(), tensor.name,
           tensor.shape[0], counted_->name, rows());
    }
  }

  SafetensorsReader file_;
  const std::vector<Input>& inputs_;
  std::vector<const StoredTensor*> tensors_;  ///< By input; null for those that are left out.
  const StoredTensor* counted_ = nullptr;     ///< The first that has rows.
};

}  // namespace

std::unique_ptr<Source> open_safetensors(const std::string& path, const std::vector<Input>& inputs,
                                         const DataOptions& options, Pass pass) {
  return std::make_unique<SafetensorsSource>(path, inputs, options, pass);
}

}  // namespace meshc::runtime
