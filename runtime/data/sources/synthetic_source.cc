// Rows of valid random input.
#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/random.h"
#include "runtime/base/tensors/random.h"
#include "runtime/data/sources/source.h"

namespace meshc::runtime {
namespace {

constexpr Initializer kStandardNormal{.kind = Initializer::Kind::normal, .a = 0, .b = 1};

class SyntheticSource final : public Source {
 public:
  SyntheticSource(const std::vector<Input>& inputs, uint64_t seed, int64_t rows) : rows_(rows) {
    for (const Input& input : inputs) {
      const Input* original = &input;
      while (!original->repeats.empty()) {
        original = &*std::ranges::find(inputs, original->repeats, &Input::name);
      }
      const bool is_event = input.role.task == Role::Task::events;
      const bool is_next_item = is_event && input.role.part == Role::Part::labels;
      if (is_next_item) original = &inputs[input_for(inputs, Role::Part::tokens)];
      // Item 0 is padding.
      const int least = is_event && original->role.part == Role::Part::tokens ? 1 : 0;
      const int64_t length = row_length(input);
      columns_.push_back(
          {.type = input.type,
           .least = least,
           .ids = static_cast<uint64_t>(original->indexed_size - least),
           .lead = is_next_item ? 1 : 0,
           .stream = stream_for(seed, Purpose::synthetic_data, original->name),
           .label_spacing = input.limited_by.empty() ? 1 : (length - 1) / input.most_labels + 1,
           .role = input.role});
    }
  }

  int64_t rows() const override { return rows_; }

  void read(int input, SampleKey sample, int64_t first, int64_t count, void* out) const override {
    const Column& column = columns_[input];
    const uint64_t stream = kernels::random_stream(column.stream, sample.row);
    if (column.type == Type::f32) {
      const std::span floats(static_cast<float*>(out), count);
      draw(kStandardNormal, stream, first, count, floats.data());
      if (column.role.remedy.empty()) return;
      for (float& value : floats) value = std::clamp(value, column.role.least, column.role.most);
      return;
    }
    auto* ids = static_cast<int32_t*>(out);
    if (column.role.part == Role::Part::positions) {
      // Each row is one document.
      std::iota(ids, ids + count, static_cast<int32_t>(first));
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t bits = kernels::random_bits(stream, first + i + column.lead);
      ids[i] = column.least + static_cast<int32_t>((bits * column.ids) >> 32);
      if ((first + i) % column.label_spacing != 0) ids[i] = kNoLabel;
    }
  }

 private:
  struct Column {
    Type type;
    int32_t least;
    uint64_t ids;
    int64_t lead;  ///< How far it runs ahead of the input that it repeats.
    uint64_t stream;
    int64_t label_spacing;
    Role role;
  };

  int64_t rows_;
  std::vector<Column> columns_;  ///< By input.
};

}  // namespace

std::unique_ptr<Source> open_synthetic(const std::vector<Input>& inputs, uint64_t seed,
                                       int64_t rows) {
  return std::make_unique<SyntheticSource>(inputs, seed, rows);
}

}  // namespace meshc::runtime
