#include "runtime/training/predictions.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/files/shared_file.h"
#include "runtime/base/together.h"
#include "runtime/data/formats/formats.h"
#include "runtime/engine/device/transfer.h"

namespace meshc::runtime {
namespace {

constexpr const char* kRow = "row";
constexpr int64_t kElementBytes = 4;
constexpr size_t kBytesBetweenWrites = 1 << 20;

int example_rank(const Evaluation& evaluation) {
  return std::ranges::max(evaluation.inputs, {}, &Input::example_rank).example_rank;
}

std::span<const Dimension> row_of(const Prediction& prediction, const Evaluation& evaluation) {
  return std::span(prediction.shape).subspan(example_rank(evaluation));
}

std::vector<Prediction> predictions_from(const Evaluation& evaluation, const Dataset& data) {
  std::vector<Prediction> predictions = evaluation.predictions;
  std::erase_if(predictions, [&](const Prediction& prediction) {
    return !std::ranges::all_of(prediction.inputs,
                                [&](const std::string& input) { return data.reads(input); });
  });
  return predictions;
}

SafetensorsLayout layout_of(const Evaluation& evaluation,
                            const std::vector<Prediction>& predictions, int64_t rows) {
  std::map<std::string, std::vector<int64_t>> shapes{{kRow, {rows}}};
  std::map<std::string, Type> types{{kRow, Type::i64}};
  for (const Prediction& prediction : predictions) {
    types[prediction.name] = prediction.type;
    std::vector<int64_t>& shape = shapes[prediction.name] = {rows};
    for (const Dimension& dim : row_of(prediction, evaluation)) shape.push_back(dim.size);
  }
  return SafetensorsLayout(shapes, types);
}

template <class Number>
Number take(const char*& next) {
  Number number;
  std::memcpy(&number, std::exchange(next, next + sizeof number), sizeof number);
  return number;
}

/// Appends the elements from `next` on as nested lists.
void append_values(std::string& text, Type type, std::span<const Dimension> shape,
                   const char*& next) {
  if (shape.empty()) {
    text +=
        type == Type::f32 ? json_number(take<float>(next)) : std::to_string(take<int32_t>(next));
    return;
  }
  for (int64_t i = 0; i < shape[0].size; ++i) {
    text += i == 0 ? "[" : ", ";
    append_values(text, type, shape.subspan(1), next);
  }
  text += ']';
}

}  // namespace

PredictionFile::PredictionFile(const Evaluation& evaluation, const Mesh& mesh, const Dataset& data,
                               std::string path, World& world)
    : evaluation_(evaluation),
      predictions_(predictions_from(evaluation, data)),
      mesh_(mesh),
      data_(data),
      path_(std::move(path)),
      world_(world),
      layout_(layout_of(evaluation, predictions_, data.rows())),
      tensors_(stage_together(world, path_, layout_.file_bytes(), layout_.head())) {}

void PredictionFile::write_share(int64_t first, int64_t examples, int rank, Device& device) const {
  const auto write = [&](const std::string& name, int64_t at, const void* values, int64_t bytes) {
    tensors_->write_at(layout_.position(name) + at,
                       std::string_view(static_cast<const char*>(values), bytes));
  };
  if (rank == 0) {
    std::vector<int64_t> rows(examples);
    for (int64_t i = 0; i < examples; ++i) rows[i] = data_.source_row(first + i);
    write(kRow, first * sizeof(int64_t), rows.data(), examples * sizeof(int64_t));
  }
  Transfer transfer(device);
  for (const Prediction& prediction : predictions_) {
    const Slice slice(prediction.shape, example_rank(evaluation_), mesh_, rank);
    if (slice.replica() != 0) continue;
    const int64_t width = whole_elements(row_of(prediction, evaluation_));
    transfer.download(
        prediction.offset, slice, {0, slice.elements()}, [&](const Run& run, const void* values) {
          if (run.item >= examples) return;
          write(prediction.name, ((first + run.item) * width + run.first) * kElementBytes, values,
                run.count * kElementBytes);
        });
  }
}

std::unique_ptr<AtomicFile> PredictionFile::finish() {
  from_each(world_, "writing the predictions", [&] {
    tensors_->sync();
    return "";
  });
  if (extension_of(path_) == ".safetensors") return std::move(tensors_);
  std::unique_ptr<AtomicFile> lines;
  from_first(world_, "printing the predictions", [&] {
    lines = print();
    return "";
  });
  return lines;
}

std::unique_ptr<AtomicFile> PredictionFile::print() const {
  const MappedFile tensors(tensors_->temporary());
  const auto start_of = [&](const std::string& name) {
    return tensors.bytes().data() + layout_.position(name);
  };
  struct Column {
    const Prediction* prediction;
    std::string key;
    const char* next;
  };
  std::vector<Column> columns;
  columns.reserve(predictions_.size());
  for (const Prediction& prediction : predictions_) {
    columns.push_back(
        {&prediction, ", " + json_string(prediction.name) + ": ", start_of(prediction.name)});
  }

  auto file = std::make_unique<AtomicFile>(path_);
  const char* next_row = start_of(kRow);
  std::string text;
  for (int64_t row = 1, written = 0; row <= data_.rows(); ++row) {
    text += R"({"row": )" + std::to_string(take<int64_t>(next_row));
    for (auto& [prediction, key, next] : columns) {
      text += key;
      append_values(text, prediction->type, row_of(*prediction, evaluation_), next);
    }
    text += "}\n";
    if (text.size() < kBytesBetweenWrites && row < data_.rows()) continue;
    file->write_at(written, text);
    written += std::ssize(text);
    text.clear();
    world_.report_progress();
  }
  return file;
}

}  // namespace meshc::runtime
