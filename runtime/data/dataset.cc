#include "runtime/data/dataset.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "kernels/random.h"
#include "runtime/data/data_files.h"
#include "runtime/data/permutation.h"
#include "runtime/launch/computing.h"
#include "runtime/messages.h"
#include "runtime/tensors/random.h"

namespace meshc::runtime {
namespace {

/// Checked before the first step: all of a small data set, without delaying the start on a huge
/// one.
constexpr int64_t kValuesCheckedAhead = 1 << 25;

/// Room for a row in either type.
std::vector<std::byte> row_buffer(const Input& input) {
  return std::vector<std::byte>(whole_elements(row_shape(input)) * sizeof(float));
}

}  // namespace

Dataset::Dataset(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed)
    : inputs_(inputs), shuffle_stream_(stream_for(seed, Purpose::shuffle)) {
  if (options.paths.front() == kSynthetic) {
    add(open_synthetic(inputs, seed));
    return;
  }
  // A text is scanned whole.
  const Computing computing;
  check_batch_sizes();
  shuffle_ = options.shuffle;
  files_ = list_data_files(options.paths);
  for (const std::string& file : files_) add(open_data_file(file, inputs, options));
  if (rows_before_.back() == 0) fail("the data has no rows: {}", list_names(files_));
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input].example_rank == 0) check_fixed_input(input);
  }
  check_first_rows();
}

int64_t Dataset::batch_size() const {
  const auto has_rows = [](const Input& input) { return input.example_rank > 0; };
  const auto first = std::ranges::find_if(inputs_, has_rows);
  return first == inputs_.end() ? 0 : examples_of(*first);
}

void Dataset::add(std::unique_ptr<Source> source) {
  rows_before_.push_back(rows_before_.back() + source->rows());
  sources_.push_back(std::move(source));
}

void Dataset::check_batch_sizes() const {
  const Input* first = nullptr;
  for (const Input& input : inputs_) {
    if (input.example_rank == 0) continue;
    if (first == nullptr) first = &input;
    if (examples_of(input) != examples_of(*first)) {
      fail("input '{}' takes {} rows a step and '{}' takes {}, so no file's rows can feed both",
           first->name, examples_of(*first), input.name, examples_of(input));
    }
  }
}

void Dataset::check_fixed_input(int input) const {
  const int64_t elements = whole_elements(inputs_[input].shape);
  std::vector<std::byte> first = row_buffer(inputs_[input]);
  std::vector<std::byte> other = first;
  sources_[0]->read(input, 0, 0, elements, first.data());
  for (size_t i = 1; i < sources_.size(); ++i) {
    sources_[i]->read(input, 0, 0, elements, other.data());
    if (other != first) {
      fail("input '{}' has no batch dimension, so all files must agree on it, but {} and {} differ",
           inputs_[input].name, files_[0], files_[i]);
    }
  }
}

void Dataset::check_first_rows() const {
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    if (inputs_[input].example_rank == 0) continue;
    const int64_t elements = whole_elements(row_shape(inputs_[input]));
    std::vector<std::byte> buffer = row_buffer(inputs_[input]);
    int64_t rows_left = kValuesCheckedAhead / elements;
    for (const auto& source : sources_) {
      const int64_t rows = std::min(source->rows(), rows_left);
      for (int64_t row = 0; row < rows; ++row) source->read(input, row, 0, elements, buffer.data());
      rows_left -= rows;
    }
  }
}

void Dataset::read(int input, int64_t step, int64_t example, int64_t first, int64_t count,
                   void* out) const {
  if (inputs_[input].example_rank == 0) {
    sources_[0]->read(input, 0, first, count, out);
    return;
  }
  const int64_t position = shift_ + (step - 1) * examples_of(inputs_[input]) + example;
  const int64_t rows = rows_before_.back();
  int64_t row = position % rows;
  if (shuffle_) row = permuted(row, rows, kernels::random_stream(shuffle_stream_, position / rows));
  const auto begin = std::ranges::upper_bound(rows_before_, row) - 1;
  sources_[begin - rows_before_.begin()]->read(input, row - *begin, first, count, out);
}

}  // namespace meshc::runtime
