// Endless rows of valid random input.
#include <algorithm>
#include <limits>

#include "kernels/random.h"
#include "runtime/data/source.h"
#include "runtime/tensors/random.h"

namespace meshc::runtime {
namespace {

constexpr Initializer kStandardNormal{.kind = Initializer::Kind::normal, .a = 0, .b = 1};

class SyntheticSource final : public Source {
 public:
  SyntheticSource(const std::vector<Input>& inputs, uint64_t seed) {
    for (const Input& input : inputs) {
      const Input* original = &input;
      while (!original->repeats.empty()) {
        original = &*std::ranges::find(inputs, original->repeats, &Input::name);
      }
      const int64_t length = whole_elements(row_shape(input));
      columns_.push_back(
          {.type = input.type,
           .ids = static_cast<uint64_t>(original->indexed_size),
           .stream = stream_for(seed, Purpose::synthetic_data, original->name),
           .label_spacing = input.limited_by.empty() ? 1 : (length - 1) / input.most_labels + 1});
    }
  }

  int64_t rows() const override { return std::numeric_limits<int64_t>::max(); }

  void read(int input, int64_t row, int64_t first, int64_t count, void* out) const override {
    const Column& column = columns_[input];
    const uint64_t stream = kernels::random_stream(column.stream, row);
    if (column.type == Type::f32) {
      draw(kStandardNormal, stream, first, count, static_cast<float*>(out));
      return;
    }
    auto* ids = static_cast<int32_t*>(out);
    for (int64_t i = 0; i < count; ++i) {
      ids[i] = static_cast<int32_t>((kernels::random_bits(stream, first + i) * column.ids) >> 32);
      if ((first + i) % column.label_spacing != 0) ids[i] = kIgnoredLabel;
    }
  }

 private:
  struct Column {
    Type type;
    uint64_t ids;
    uint64_t stream;
    int64_t label_spacing;
  };

  std::vector<Column> columns_;  ///< By input.
};

}  // namespace

std::unique_ptr<Source> open_synthetic(const std::vector<Input>& inputs, uint64_t seed) {
  return std::make_unique<SyntheticSource>(inputs, seed);
}

}  // namespace meshc::runtime
