// Which reader a file needs, and how examples are made from it.
#include <algorithm>
#include <utility>

#include "runtime/data/data_files.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

using Task = Role::Task;

/// The input of tokens, if all others repeat it.
const Input* only_tokens(const std::vector<Input>& inputs) {
  const auto is_original = [](const Input& input) { return input.repeats.empty(); };
  if (std::ranges::count_if(inputs, is_original) != 1) return nullptr;
  const Input& input = *std::ranges::find_if(inputs, is_original);
  return input.type == Type::i32 && input.example_rank > 0 ? &input : nullptr;
}

/// The input that plain tokens go to, if all inputs can be made from them.
const Input* streamed_input(const DataContext& context) {
  const std::vector<Input>& inputs = context.inputs;
  if (context.task() == Task::none || context.task() == Task::documents) return only_tokens(inputs);
  if (context.task() == Task::events || input_for(inputs, Role::Part::other) >= 0) return nullptr;
  return &inputs[input_for(inputs, Role::Part::tokens)];
}

bool holds_only_tokens(const TableReader& reader, const DataContext& context) {
  if (streamed_input(context) == nullptr) return false;
  if (reader.table().flat() != nullptr) return true;
  if (context.task() == Task::none) return false;
  if (context.task() == Task::sentence_pairs) return !has_sentence_rows(reader, context);
  return !reader.offers(context.inputs[input_for(context.inputs, Role::Part::labels)]);
}

std::unique_ptr<Source> open_table(TableReader reader, DataContext& context, int64_t first_row) {
  for (const Input& input : context.inputs) {
    if (input.example_rank > 0) continue;
    fail("input '{}' has no batch dimension, so the rows of {} cannot feed it; use .safetensors",
         input.name, reader.path());
  }
  if (context.inputs.empty()) fail("the model has no input for {} to feed", reader.path());
  if (!holds_only_tokens(reader, context)) return open_rows(std::move(reader), context, first_row);
  return open_stream(std::move(reader), context, *streamed_input(context));
}

/// Else the file must hold each input as it is, so a forgotten tensor is an error.
bool is_made_from_tensors(const TableReader& reader, const DataContext& context) {
  if (context.task() == Task::events) return true;
  const Input& labels = context.inputs[input_for(context.inputs, Role::Part::labels)];
  if (reader.offers(labels)) return false;
  if (context.task() != Task::documents && context.tokenizer) return true;
  const Input& tokens = context.inputs[input_for(context.inputs, Role::Part::tokens)];
  return std::ranges::any_of(reader.table().columns(), [&](const Column& column) {
    return column.name == context.options.column_for(tokens) && !column.is_list;
  });
}

/// For a format with one column and no name for it.
std::string name_of_tokens(const DataContext& context) {
  if (context.inputs.empty()) return "tokens";
  const int tokens = std::max(input_for(context.inputs, Role::Part::tokens), 0);
  const Input* streamed = streamed_input(context);
  return context.options.column_for(streamed == nullptr ? context.inputs[tokens] : *streamed);
}

}  // namespace

std::unique_ptr<Source> open_data_file(const std::string& path, DataContext& context,
                                       int64_t first_row) {
  const auto open = [&](std::unique_ptr<Table> table) {
    return open_table({path, std::move(table), context.options}, context, first_row);
  };
  switch (format_of(path)) {
    case Format::safetensors:
      if (context.task() != Task::none) {
        TableReader reader(path, open_safetensors_table(path), context.options);
        if (is_made_from_tensors(reader, context)) {
          return open_table(std::move(reader), context, first_row);
        }
      }
      return open_safetensors(path, context.inputs, context.options, context.pass);
    case Format::text: {
      const Input* tokens = streamed_input(context);
      if (tokens == nullptr || only_tokens(context.inputs) != nullptr || !context.tokenizer) {
        return open_text(path, context.inputs, context.options);
      }
      require_byte_vocabulary(path, *tokens, context.options.bytes);
      return open(open_text_table(path, name_of_tokens(context)));
    }
    case Format::megatron:
      return open(open_megatron(path, name_of_tokens(context)));
    case Format::parquet:
      return open(open_parquet(path));
    case Format::hdf5:
      return open(open_hdf5(path));
    case Format::unknown:
      break;
  }
  fail(
      "the format of {} is unknown: data files are Parquet, HDF5, a .bin with its .idx, "
      ".safetensors or .txt",
      path);
}

}  // namespace meshc::runtime
