#include "runtime/library/predictor.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "runtime/base/messages.h"
#include "runtime/data/sources/valid_values.h"
#include "runtime/engine/overflow.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kAnyRows = -1;
constexpr int32_t kMostRank = 64;

std::span<const int64_t> shape_of(const meshc_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

/// Matches the caller's tensors with a model's, and so finds how many rows they have.
class TensorMatcher {
 public:
  /// For each of `known`, the given one or null.
  std::vector<const meshc_tensor*> match(std::span<const meshc_tensor> given,
                                         std::span<const meshc_tensor> known, bool are_inputs) {
    const char* kind = are_inputs ? "input" : "output";
    std::vector<std::string> names;
    for (const meshc_tensor& tensor : known) names.emplace_back(tensor.name);
    std::vector<const meshc_tensor*> matched(known.size());
    for (const meshc_tensor& tensor : given) {
      const std::string name = tensor.name != nullptr ? tensor.name : "";
      const size_t place = std::ranges::find(names, name) - names.begin();
      if (place == names.size())
        fail("the model has no {} '{}'; it has: {}", kind, name, list_names(names));
      const std::string subject = fmt::format("{} '{}'", kind, name);
      if (std::exchange(matched[place], &tensor) != nullptr) fail("{} is given twice", subject);
      const bool is_float = known[place].type == MESHC_F32;
      if (tensor.type != known[place].type && (is_float || !are_inputs || tensor.type != MESHC_I64))
        fail("{} must hold {}", subject, is_float ? "f32" : are_inputs ? "i32 or i64" : "i32");
      check_shape(tensor, shape_of(known[place]), subject);
    }
    return matched;
  }

  int64_t rows = kAnyRows;

 private:
  void check_shape(const meshc_tensor& tensor, std::span<const int64_t> own,
                   const std::string& subject) {
    if (tensor.rank < 0 || tensor.rank > kMostRank || (tensor.rank > 0 && tensor.shape == nullptr))
      fail("{} has no valid shape", subject);
    const std::span<const int64_t> shape = shape_of(tensor);
    std::vector<int64_t> wanted(own.begin(), own.end());
    const bool has_rows = !own.empty() && own[0] == kAnyRows;
    if (has_rows && rows == kAnyRows && shape.size() == own.size())
      rows = std::clamp<int64_t>(shape[0], 0, INT32_MAX);
    if (has_rows) wanted[0] = rows;
    if (!std::ranges::equal(shape, wanted)) {
      std::string text = fmt::to_string(fmt::join(wanted, ", "));
      if (text.starts_with("-1")) text.replace(0, 2, "rows");
      fail("{} has the shape [{}], but must have [{}]", subject, fmt::join(shape, ", "), text);
    }
    if (tensor.data == nullptr && !(has_rows && rows == 0)) fail("{} has no data", subject);
  }
};

/// Of a float, its bits.
int64_t element_of(const meshc_tensor& tensor, int64_t index) {
  if (tensor.type == MESHC_I64) return static_cast<const int64_t*>(tensor.data)[index];
  int32_t word = 0;
  std::memcpy(&word, static_cast<const char*>(tensor.data) + index * sizeof word, sizeof word);
  return word;
}

void check_values(const meshc_tensor& tensor, const Input& input, int64_t rows) {
  const int64_t width = row_length(input);
  for (int64_t row = 0; row < (input.example_rank > 0 ? rows : 1); ++row) {
    int64_t labels = 0;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      const int64_t value = element_of(tensor, i);
      const auto number = std::bit_cast<float>(static_cast<int32_t>(value));
      const bool is_float = input.type == Type::f32;
      if (is_float ? !is_valid_float(number, input) : !is_valid_id(value, input)) {
        fail("input '{}' has {} in row {}, but takes {}", input.name,
             is_float ? fmt::to_string(number) : fmt::to_string(value), row, valid_values(input));
      }
      labels += value != kNoLabel ? 1 : 0;
    }
    if (!input.limited_by.empty() && labels > input.most_labels)
      fail("input '{}' {}", input.name, too_many_labels(input, labels, row));
  }
}

/// The rows from `first` on. The last of all `rows` also fills up the batch.
void bind_rows(Invocation& call, const Function& function,
               const std::vector<const meshc_tensor*>& tensors, int64_t first, int64_t rows) {
  call.bind_inputs([&](std::span<const Invocation::Piece> pieces) {
    for (const auto& [place, run, values] : pieces) {
      const Input& input = function.inputs[place];
      const int64_t row = input.example_rank > 0 ? std::min(first + run.item, rows - 1) : 0;
      for (int64_t i = 0; i < run.count; ++i) {
        static_cast<int32_t*>(values)[i] = static_cast<int32_t>(
            tensors[place] != nullptr
                ? element_of(*tensors[place], row * row_length(input) + run.first + i)
                : (input.is_label ? kNoLabel : 0));
      }
    }
  });
}

}  // namespace

void TensorList::add(const std::string& name, Type type, bool has_rows,
                     std::span<const Dimension> row) {
  std::vector<int64_t>& shape = shapes_.emplace_back(has_rows ? 1 : 0, kAnyRows);
  for (const Dimension& dimension : row) shape.push_back(dimension.size);
  tensors_.push_back({name.c_str(), type == Type::f32 ? MESHC_F32 : MESHC_I32,
                      static_cast<int32_t>(shape.size()), shape.data(), nullptr});
}

Predictor::Predictor(const Function& function)
    : function_(function), predictions_(outputs_of(function, Output::Kind::prediction)) {
  for (const Input& input : function.inputs)
    inputs_.add(input.name, input.type, input.example_rank > 0, row_shape(input));
  for (const Output& output : predictions_)
    outputs_.add(output.name, output.type, /*has_rows=*/true, row_shape(output, function));
}

void Predictor::predict(Engine& engine, std::span<const meshc_tensor> inputs,
                        std::span<const meshc_tensor> outputs) const {
  TensorMatcher matcher;
  const auto given = matcher.match(inputs, this->inputs(), /*are_inputs=*/true);
  const auto wanted = matcher.match(outputs, this->outputs(), /*are_inputs=*/false);
  if (outputs.empty()) fail("no output is asked for");
  const int64_t rows = matcher.rows;
  int64_t batch = 1;
  for (size_t i = 0; i < given.size(); ++i) {
    const Input& input = function_.inputs[i];
    batch = std::max(batch, examples_of(input));
    if (given[i] != nullptr) check_values(*given[i], input, rows);
    for (size_t j = 0; j < wanted.size() && given[i] == nullptr; ++j) {
      if (wanted[j] != nullptr && std::ranges::count(predictions_[j].inputs, input.name) > 0)
        fail("output '{}' needs the input '{}'", predictions_[j].name, input.name);
    }
  }
  if (!function_.mixes_rows_at.empty() && rows % batch != 0) {
    fail("at {} the model mixes a batch's rows, so give a multiple of {} rows, not {}",
         function_.mixes_rows_at, batch, rows);
  }

  const Output* overflow = find_output(function_, Output::Kind::overflow);
  std::atomic<bool> has_overflowed = false;
  for (int64_t first = 0; first < rows && !has_overflowed; first += batch) {
    const int64_t examples = std::min(batch, rows - first);
    engine.run(function_.name, [&](Invocation& call) {
      bind_rows(call, function_, given, first, rows);
      call.start({.examples = static_cast<int32_t>(examples),
                  .data_examples = static_cast<int32_t>(rows)});
      call.wait();
      if (overflow != nullptr && call.read_scalar(*overflow) > 0) has_overflowed = true;
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i] == nullptr) continue;
        const int64_t width = whole_elements(row_shape(predictions_[i], function_));
        call.read_prediction(predictions_[i], [&](const Run& run, const void* values) {
          if (run.item >= examples) return;
          std::memcpy(
              static_cast<int32_t*>(wanted[i]->data) + (first + run.item) * width + run.first,
              values, run.count * sizeof(int32_t));
        });
      }
    });
  }
  if (has_overflowed) throw Overflow("in the prediction");
}

}  // namespace meshc::runtime
