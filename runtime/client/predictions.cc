#include "runtime/client/predictions.h"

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
#include "runtime/base/messages.h"
#include "runtime/base/safetensors/layout.h"
#include "runtime/base/together.h"
#include "runtime/client/batches.h"
#include "runtime/data/formats/formats.h"

namespace meshc::runtime {
namespace {

constexpr const char* kRow = "row";
constexpr int64_t kElementBytes = 4;
constexpr size_t kBytesBetweenWrites = 1 << 20;

std::vector<Output> predictions_from(const Function& function, const Dataset& data) {
  std::vector<Output> predictions = outputs_of(function, Output::Kind::prediction);
  std::erase_if(predictions, [&](const Output& prediction) {
    return !std::ranges::all_of(prediction.inputs,
                                [&](const std::string& input) { return data.reads(input); });
  });
  return predictions;
}

SafetensorsLayout layout_of(const Function& function, const std::vector<Output>& predictions,
                            int64_t rows) {
  std::map<std::string, std::vector<int64_t>> shapes{{kRow, {rows}}};
  std::map<std::string, Type> types{{kRow, Type::i64}};
  for (const Output& prediction : predictions) {
    types[prediction.name] = prediction.type;
    std::vector<int64_t>& shape = shapes[prediction.name] = {rows};
    for (const Dimension& dim : row_shape(prediction, function)) shape.push_back(dim.size);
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

/// All processes write their shares as safetensors. For JSON Lines, process 0 then prints that
/// file.
class PredictionFile {
 public:
  PredictionFile(const Function& function, const Dataset& data, std::string path, World& world)
      : function_(function),
        predictions_(predictions_from(function, data)),
        data_(data),
        path_(std::move(path)),
        world_(world),
        layout_(layout_of(function, predictions_, data.rows())),
        tensors_(stage_together(world, path_, layout_.file_bytes(), layout_.head())) {}

  void write_share(const Batch& batch, Invocation& call) const;
  std::unique_ptr<AtomicFile> finish();

 private:
  std::unique_ptr<AtomicFile> print() const;

  const Function& function_;
  std::vector<Output> predictions_;  ///< Those whose inputs the data has.
  const Dataset& data_;
  std::string path_;
  World& world_;
  SafetensorsLayout layout_;
  std::unique_ptr<AtomicFile> tensors_;
};

void PredictionFile::write_share(const Batch& batch, Invocation& call) const {
  const int64_t first = batch.first, examples = batch.examples;
  const auto write = [&](const std::string& name, int64_t at, const void* values, int64_t bytes) {
    tensors_->write_at(layout_.position(name) + at,
                       std::string_view(static_cast<const char*>(values), bytes));
  };
  if (call.rank() == 0) {
    std::vector<int64_t> rows(examples);
    for (int64_t i = 0; i < examples; ++i) rows[i] = data_.source_row(first + i);
    write(kRow, first * sizeof(int64_t), rows.data(), examples * sizeof(int64_t));
  }
  for (const Output& prediction : predictions_) {
    const int64_t width = whole_elements(row_shape(prediction, function_));
    call.read_prediction(prediction, [&](const Run& run, const void* values) {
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
    const Output* prediction;
    std::string key;
    const char* next;
  };
  std::vector<Column> columns;
  columns.reserve(predictions_.size());
  for (const Output& prediction : predictions_) {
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
      append_values(text, prediction->type, row_shape(*prediction, function_), next);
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

}  // namespace

void require_predictions(const Program& program, const Function& function) {
  if (find_output(function, Output::Kind::prediction) != nullptr) return;
  fail("{} declares nothing for --predict to write; call m.predict(name, tensor) in the model",
       program.model);
}

std::unique_ptr<AtomicFile> stage_predictions(Engine& engine, const Function& function,
                                              const Dataset& data, const std::string& path) {
  PredictionFile file(function, data, path, engine.world());
  run_batches(engine, function, data,
              [&](const Batch& batch, Invocation& call) { file.write_share(batch, call); });
  return file.finish();
}

}  // namespace meshc::runtime
