#include "runtime/client/prediction_inputs.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/base/computing.h"
#include "runtime/base/messages.h"
#include "runtime/data/data_files.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {
namespace {

bool is_plain(const Input& input) { return input.role.part == Role::Part::other; }

/// For each input that a file has no column for, the first such file. A task makes its own inputs,
/// and a column that --column names must be there.
std::map<std::string, std::string> missing_inputs(const std::vector<Input>& inputs,
                                                  const DataOptions& data) {
  std::map<std::string, std::string> missing;
  for (const std::string& file : list_data_files(data.paths).files) {
    const auto table = open_named_columns(file);
    if (!table) continue;
    const std::vector<Column> columns = table->columns();
    if (TextInputs(inputs).is_text(columns, data)) continue;
    const auto lacks = [&](const std::string& input) {
      return !data.columns.contains(input) &&
             std::ranges::count(columns, input, &Column::name) == 0;
    };
    for (const Input& input : inputs) {
      if (is_plain(input) && lacks(input.name) && (input.repeats.empty() || lacks(input.repeats))) {
        missing.emplace(input.name, file);
      }
    }
  }
  return missing;
}

void leave_out_unread_inputs(const Function& function, DataOptions& data) {
  const std::vector<Input>& inputs = function.inputs;
  const std::map<std::string, std::string> missing = missing_inputs(inputs, data);
  const std::vector<Output> predictions = outputs_of(function, Output::Kind::prediction);
  std::set<std::string> read;
  std::vector<std::string> left_out;
  for (const Output& prediction : predictions) {
    const auto lacked = std::ranges::find_if(
        prediction.inputs, [&](const std::string& input) { return missing.contains(input); });
    if (lacked == prediction.inputs.end()) {
      read.insert(prediction.inputs.begin(), prediction.inputs.end());
    } else {
      left_out.push_back(fmt::format("'{}' reads '{}', for which {} has no column", prediction.name,
                                     *lacked, missing.at(*lacked)));
    }
  }
  if (left_out.size() == predictions.size()) {
    fail("nothing can be predicted: {}; choose one with --column INPUT=NAME",
         fmt::join(left_out, "; "));
  }
  for (const std::string& reason : left_out) note("a prediction is left out: {}", reason);
  const auto is_unread = [&](const Input& input) {
    return is_plain(input) && !read.contains(input.name);
  };
  // Some column must say how many rows there are.
  const bool has_rows = std::ranges::any_of(
      inputs, [&](const Input& input) { return input.example_rank > 0 && !is_unread(input); });
  for (const Input& input : inputs) {
    if (is_unread(input) && (has_rows || missing.contains(input.name)))
      data.unread_inputs.insert(input.name);
  }
}

/// Whether the file has no labels, and lists of tokens that each fit an example.
bool holds_prompts(const std::string& file, const DataOptions& data, const Input& tokens,
                   const Input& labels) {
  const auto table = open_named_columns(file);
  if (!table) return false;
  const std::vector<Column> columns = table->columns();
  const auto found = std::ranges::find(columns, data.column_for(tokens), &Column::name);
  if (found == columns.end() || !found->is_list || found->kind == Column::Kind::other ||
      std::ranges::count(columns, labels.name, &Column::name) > 0) {
    return false;
  }
  table->keep({static_cast<int>(found - columns.begin())});
  std::vector<int64_t> row;
  for (int64_t number = 0; number < table->rows(); ++number) {
    table->read(0, number, row);
    if (std::ssize(row) > row_length(tokens)) return false;
  }
  return true;
}

/// Joined as documents are, each prompt would see the one before, and the last would be lost.
void keep_prompts_apart(const std::vector<Input>& inputs, DataOptions& data) {
  const Input& tokens = inputs[input_for(inputs, Role::Part::tokens)];
  const Input& labels = inputs[input_for(inputs, Role::Part::labels)];
  const auto fits = [&](const std::string& file) {
    return holds_prompts(file, data, tokens, labels);
  };
  if (!data.columns.contains(labels.name) &&
      std::ranges::all_of(list_data_files(data.paths).files, fits)) {
    data.columns[labels.name] = data.column_for(tokens);
  }
}

}  // namespace

DataOptions options_for_pass(const Function& function, DataOptions data, Pass pass) {
  // Held-out rows must be those that training leaves out, so they are read as it reads them.
  if (pass != Pass::prediction || data.eval_fraction > 0 || data.paths.front() == kSynthetic)
    return data;
  const Computing computing;
  const auto is_document = [](const Input& input) {
    return input.role.task == Role::Task::documents;
  };
  if (std::ranges::any_of(function.inputs, is_plain)) leave_out_unread_inputs(function, data);
  if (std::ranges::any_of(function.inputs, is_document)) keep_prompts_apart(function.inputs, data);
  return data;
}

}  // namespace meshc::runtime
