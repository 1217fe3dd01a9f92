#include "runtime/data/text/text_inputs.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "runtime/data/formats/formats.h"

namespace meshc::runtime {
namespace {

template <class Predicate>
const Input* first_input(const std::vector<Input>& inputs, Predicate matches) {
  const auto found = std::ranges::find_if(inputs, matches);
  return found == inputs.end() ? nullptr : &*found;
}

bool is_id_sequence(const Input& input) {
  return input.type == Type::i32 && !input.is_label && input.example_rank > 0 &&
         row_shape(input).size() == 1;
}

/// Parquet lists the fields of `messages` as `messages.role` and so on.
bool has_name_of_text(const Column& column) {
  std::string name;
  for (const unsigned char letter : column.name.substr(0, column.name.find('.'))) {
    if (std::isspace(letter) == 0) name += static_cast<char>(std::tolower(letter));
  }
  return name == "text" || name == "prompt" || name == "completion" || name == "messages";
}

}  // namespace

TextInputs::TextInputs(const std::vector<Input>& inputs) {
  const auto with_part = [&](Role::Part part) {
    return first_input(inputs, [&](const Input& input) { return input.role.part == part; });
  };
  const auto named = [&](const char* name) {
    return first_input(
        inputs, [&](const Input& input) { return input.name == name && is_id_sequence(input); });
  };
  if (const Input* given = with_part(Role::Part::tokens)) {
    if (given->role.task == Role::Task::events) return;
    if (given->role.task == Role::Task::sentence_pairs) model = Model::masked;
    if (given->role.task == Role::Task::corrupted_spans) model = Model::encoder_decoder;
    tokens = given;
    labels = with_part(Role::Part::labels);
    return;
  }
  // Without a task, the inputs' names and shapes must tell.
  if (named("chosen_input_ids") != nullptr && named("rejected_input_ids") != nullptr) {
    const auto labels_named = [&](const char* name) {
      return first_input(inputs,
                         [&](const Input& input) { return input.name == name && input.is_label; });
    };
    tokens = named("chosen_input_ids");
    labels = labels_named("chosen_labels");
    rejected_tokens = named("rejected_input_ids");
    rejected_labels = labels_named("rejected_labels");
    return;
  }
  const bool has_one = std::ranges::count_if(inputs, is_id_sequence) == 1;
  tokens = has_one ? first_input(inputs, is_id_sequence) : named("input_ids");
  if (tokens == nullptr) return;
  labels = first_input(inputs, [&](const Input& input) { return input.repeats == tokens->name; });
  if (labels != nullptr) return;
  labels = first_input(
      inputs, [](const Input& input) { return input.is_label && row_shape(input).empty(); });
  mask = named("attention_mask");
  segments = named("token_type_ids");
  if (labels != nullptr || mask != nullptr)
    model = labels != nullptr ? Model::classifier : Model::encoder;
}

bool TextInputs::is_text(const std::vector<Column>& columns, const DataOptions& options) const {
  if (tokens == nullptr || options.prefers_text()) return tokens != nullptr;
  const auto ids = std::ranges::find(columns, options.column_for(*tokens), &Column::name);
  if (ids != columns.end() && ids->kind != Column::Kind::other) return false;
  const bool is_named = ids != columns.end() && ids->holds == kStrings && ids->name != tokens->name;
  return is_named || std::ranges::any_of(columns, has_name_of_text) || options.names_text();
}

std::map<std::string, std::string> TextInputs::named_columns(const DataOptions& options) const {
  std::map<std::string, std::string> columns;
  const auto take = [&](const std::string& given, const char* use) {
    if (options.columns.contains(given)) columns[use] = options.columns.at(given);
  };
  const bool has_target =
      model != Model::classifier && labels != nullptr && options.columns.contains(labels->name);
  if (tokens != nullptr) take(tokens->name, has_target ? "prompt" : "text");
  if (labels != nullptr) take(labels->name, has_target ? "completion" : "label");
  for (const char* use : kTextColumns) take(use, use);
  return columns;
}

std::string tokenizer_folder(const DataOptions& options) {
  std::error_code unread;
  if (!std::filesystem::is_regular_file(options.tokenizer, unread)) return options.tokenizer;
  return std::filesystem::absolute(options.tokenizer).parent_path();
}

std::string tokenizer_json(const DataOptions& options) {
  namespace fs = std::filesystem;
  fs::path path = options.tokenizer.empty() ? options.model_folder : options.tokenizer;
  std::error_code unread;
  if (fs::is_directory(path, unread)) path /= "tokenizer.json";
  return extension_of(path) == ".json" && fs::exists(path, unread) ? path.string() : "";
}

}  // namespace meshc::runtime
