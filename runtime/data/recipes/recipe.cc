#include "runtime/data/recipes/recipe.h"

#include <algorithm>
#include <filesystem>

#include "runtime/base/messages.h"
#include "runtime/data/shuffle/block_shuffle.h"

namespace meshc::runtime {
namespace {

/// A batch may straddle two shuffle buffers. Random sentences come from one even without a shuffle.
int64_t values_to_keep(const DataContext& context) {
  if (context.shuffles()) return 2 * kBufferValues;
  return (context.task() == Role::Task::sentence_pairs ? kBufferBlocks * 5 / 2 : 4) * kBlockValues;
}

/// That of --init is loaded only for the tasks that need its special tokens.
std::unique_ptr<Tokenizer> load_tokenizer(const DataContext& context) {
  const DataOptions& options = context.options;
  if (!options.tokenizer.empty()) return std::make_unique<Tokenizer>(options.tokenizer);
  const auto has = [&](const char* name) {
    std::error_code unread;
    return std::filesystem::exists(std::filesystem::path(options.model_folder) / name, unread);
  };
  const bool is_needed =
      context.task() == Role::Task::sentence_pairs || context.task() == Role::Task::corrupted_spans;
  if (!is_needed || options.model_folder.empty() || !(has("tokenizer.json") || has("vocab.txt"))) {
    return nullptr;
  }
  return std::make_unique<Tokenizer>(options.model_folder);
}

}  // namespace

DataContext::DataContext(const std::vector<Input>& inputs, const DataOptions& options, Pass pass)
    : inputs(inputs),
      options(options),
      pass(pass),
      tokenizer(load_tokenizer(*this)),
      workspace(inputs, values_to_keep(*this)) {}

DataContext::~DataContext() = default;

Role::Task DataContext::task() const {
  const int tokens = input_for(inputs, Role::Part::tokens);
  return tokens < 0 ? Role::Task::none : inputs[tokens].role.task;
}

const Tokenizer& DataContext::tokenizer_for(const TableReader& reader) {
  uses_tokenizer = true;
  if (tokenizer) return *tokenizer;
  const Input& labels = inputs[input_for(inputs, Role::Part::labels)];
  const char* remedy = "give --tokenizer DIR for the special tokens that make labels from tokens";
  if (reader.table().flat() != nullptr) fail("{} holds only tokens; {}", reader.path(), remedy);
  fail("{} has no column '{}'; {}, or {}", reader.path(), labels.name,
       reader.alternatives_for(labels), remedy);
}

void DataContext::note_once(const std::string& topic, const std::string& text) {
  if (std::ranges::count(topics, topic) > 0) return;
  topics.push_back(topic);
  note("{}", text);
}

}  // namespace meshc::runtime
