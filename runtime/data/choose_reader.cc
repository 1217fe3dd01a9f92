// Which reader a file needs, and how examples are made from it.
#include <algorithm>
#include <utility>

#include "runtime/base/messages.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/data/formats/byte_tokens.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/open_files.h"
#include "runtime/data/recipes/side_columns.h"

namespace meshc::runtime {
namespace {

using Task = Role::Task;

/// The input of tokens, if all others repeat it.
const Input* only_tokens(const std::vector<Input>& inputs) {
  const auto is_original = [](const Input& input) { return input.repeats.empty(); };
  if (std::ranges::count_if(inputs, is_original) != 1) return nullptr;
  const Input& input = *std::ranges::find_if(inputs, is_original);
  const auto takes_them = [&](const Input& other) {
    return other.type == Type::i32 && other.example_rank > 0 &&
           row_length(other) == row_length(input) && other.indexed_size >= input.indexed_size;
  };
  return std::ranges::all_of(inputs, takes_them) ? &input : nullptr;
}

/// The input that plain tokens go to, if all inputs can be made from them.
const Input* streamed_input(const DataContext& context) {
  const std::vector<Input>& inputs = context.inputs;
  if (takes_packed_rows(inputs)) return &inputs[input_for(inputs, Role::Part::tokens)];
  if (context.task() == Task::none || context.task() == Task::documents) return only_tokens(inputs);
  if (context.task() == Task::events || input_for(inputs, Role::Part::other) >= 0) return nullptr;
  return &inputs[input_for(inputs, Role::Part::tokens)];
}

bool has_lists(const TableReader& reader, const std::string& name) {
  return std::ranges::any_of(reader.table().columns(), [&](const Column& column) {
    return column.name == name && column.is_list;
  });
}

bool holds_only_tokens(const TableReader& reader, const DataContext& context) {
  const Input* tokens = streamed_input(context);
  if (tokens == nullptr || takes_packed_rows(context.inputs)) return false;
  if (reader.table().flat() != nullptr) return true;
  if (context.task() == Task::none) return false;
  if (context.task() == Task::documents && !loss_masks_of(reader, context).empty()) return false;
  if (context.task() != Task::documents && context.draws_no_labels() &&
      has_lists(reader, context.options.column_for(*tokens))) {
    return false;
  }
  if (context.task() == Task::sentence_pairs) return !has_sentence_rows(reader, context);
  return !reader.offers(context.inputs[input_for(context.inputs, Role::Part::labels)]);
}

DataFile open_table(TableReader reader, DataContext& context, int64_t first_row) {
  for (const Input& input : context.inputs) {
    if (input.example_rank > 0 || !context.options.reads(input)) continue;
    fail("input '{}' has no batch dimension, so the rows of {} cannot feed it; use .safetensors",
         input.name, reader.path());
  }
  if (context.inputs.empty()) fail("the model has no input for {} to feed", reader.path());
  if (!holds_only_tokens(reader, context)) {
    return {.rows = std::make_unique<RowFile>(std::move(reader), context, first_row)};
  }
  return {.tokens =
              std::make_unique<TokenFile>(std::move(reader), context, *streamed_input(context))};
}

/// Whether a column of such rows would be padded or cut to the input's length.
bool would_be_fitted(const StoredTensor& tensor, const Input& input, bool truncates) {
  if (row_shape(input).size() != 1 || tensor.shape.size() != 2) return false;
  if (tensor.shape[1] < row_length(input)) return input.role.pads || input.is_label;
  return tensor.shape[1] > row_length(input) && (truncates || input.is_label);
}

/// Else each tensor is an input as it is, and needs no scan.
bool is_read_as_columns(const SafetensorsReader& file, const DataContext& context) {
  if (context.task() == Task::events) return true;
  const bool has_task = context.task() != Task::none;
  // A mask may hide whole rows, which are skipped.
  bool is_made = has_task && (input_for(context.inputs, Role::Part::mask) >= 0 ||
                              file.find(kMaskColumn) != nullptr);
  is_made = is_made || takes_packed_rows(context.inputs) ||
            std::ranges::any_of(file.names(), [&](const std::string& name) {
              return is_side_column(name, context);
            });
  for (const Input& input : context.inputs) {
    if (!context.options.reads(input)) continue;
    const StoredTensor* tensor = file.find(context.options.column_for(input));
    if (input.example_rank == 0 || (tensor != nullptr && tensor->shape.size() > 2)) return false;
    if (tensor == nullptr) {
      const bool is_optional = input.role.part != Role::Part::other || !input.repeats.empty();
      if (!is_optional && !(input.is_label && context.pass == Pass::prediction)) return false;
      is_made = is_made || is_optional;
    } else if (input.role.part == Role::Part::other) {
      is_made = is_made || would_be_fitted(*tensor, input, context.options.truncate);
    } else {
      is_made = is_made || tensor->shape.size() != 2 || tensor->shape[1] != row_length(input);
    }
  }
  return is_made;
}

/// The input that a text's bytes go to.
const Input& input_for_text(const std::string& path, const DataContext& context) {
  const Input* tokens = streamed_input(context);
  const bool is_plain = only_tokens(context.inputs) != nullptr || takes_packed_rows(context.inputs);
  if (tokens == nullptr || (!is_plain && !context.tokenizer)) {
    std::vector<std::string> names(context.inputs.size());
    std::ranges::transform(context.inputs, names.begin(), &Input::name);
    fail(
        "{} gives one sequence of tokens, but the model's inputs are: {}; use a Parquet or "
        ".safetensors file with a column for each, or --tokenizer if the model makes them from "
        "tokens",
        path, list_names(names));
  }
  require_byte_vocabulary(path, *tokens, context.options.bytes);
  return *tokens;
}

/// For a format with one column and no name for it.
std::string name_of_tokens(const DataContext& context) {
  if (context.inputs.empty()) return "tokens";
  const int tokens = std::max(input_for(context.inputs, Role::Part::tokens), 0);
  const Input* streamed = streamed_input(context);
  return context.options.column_for(streamed == nullptr ? context.inputs[tokens] : *streamed);
}

/// For a stream, which has no rows of its own.
int64_t tokens_in_row(const DataContext& context) {
  const Input* tokens = streamed_input(context);
  return tokens == nullptr ? 1 : row_length(*tokens);
}

std::set<std::string> columns_of_floats(const DataContext& context) {
  std::set<std::string> names;
  for (const Input& input : context.inputs) {
    if (input.type == Type::f32) names.insert(context.options.column_for(input));
  }
  return names;
}

}  // namespace

DataFile open_data_file(const std::string& path, const Conversions& conversions,
                        DataContext& context, int64_t first_row) {
  const auto open = [&](std::unique_ptr<Table> table) {
    return open_table({path, std::move(table), context.options}, context, first_row);
  };
  const std::string& stored = conversions.stored_as(path);
  const std::string column = name_of_tokens(context);
  switch (format_of(stored)) {
    case Format::safetensors:
      if (is_read_as_columns(SafetensorsReader(stored), context)) {
        return open(open_safetensors_table(stored));
      }
      return {.tensors = open_safetensors(stored, context.inputs, context.options, context.pass)};
    case Format::text:
      return open(open_text_table(stored, column, input_for_text(path, context)));
    case Format::megatron:
      return open(open_megatron(stored, column));
    case Format::npy:
      if (columns_of_floats(context).contains(column))
        return open(open_npy_numbers(stored, column));
      return open(open_npy(stored, column, tokens_in_row(context)));
    case Format::bare_tokens:
      return open(
          open_bare_tokens(stored, column, tokens_in_row(context), context.options.token_type));
    case Format::parquet:
    case Format::hdf5:
    case Format::arrow:
      return open(open_named_columns(stored));
    case Format::json_lines:
      return open(open_json_lines(stored, path, columns_of_floats(context)));
    case Format::tokenized:
      return open(conversions.open_tokenized(path));
    case Format::csv:
    case Format::gzip:
    case Format::unknown:
      break;
  }
  fail(
      "the format of {} is unknown: data files are JSON Lines, CSV, Parquet, Arrow, HDF5, .npy, "
      ".bin, .safetensors or .txt",
      path);
}

}  // namespace meshc::runtime
