#include "runtime/data/preview.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/messages.h"
#include "runtime/base/world.h"
#include "runtime/data/recipes/row_copier.h"
#include "runtime/data/text/helper.h"
#include "runtime/data/text/text_inputs.h"

namespace meshc::runtime {
namespace {

using Ids = std::vector<int32_t>;

Ids ids_of(const Input& input, const std::vector<Input>& inputs, const Dataset& data,
           int64_t example) {
  Ids ids(row_length(input));
  data.read(static_cast<int>(&input - inputs.data()), 1, example, 0, std::ssize(ids), ids.data());
  return ids;
}

/// As the helper takes them: runs of tokens, each after whether they count.
nlohmann::json runs_of(const Ids& tokens, const Ids& labels) {
  nlohmann::json runs = nlohmann::json::array();
  for (size_t i = 0; i < tokens.size(); ++i) {
    const bool counts = i < labels.size() && labels[i] != kNoLabel;
    if (runs.empty() || runs.back()[0] != counts) runs.push_back({counts, Ids()});
    runs.back()[1].push_back(tokens[i]);
  }
  return runs;
}

}  // namespace

void warn_of_shifted_labels(const std::vector<Input>& inputs, const Dataset& data) {
  constexpr int64_t kExamples = 64, kFewestLabels = 4;
  const TextInputs text(inputs);
  if (text.labels == nullptr || text.labels->repeats != text.tokens->name) return;
  int64_t telling = 0, ahead = 0;
  for (int64_t example = 0; example < std::min(kExamples, data.rows()); ++example) {
    const Ids tokens = ids_of(*text.tokens, inputs, data, example);
    const Ids labels = ids_of(*text.labels, inputs, data, example);
    // What follows a row's last token is padding.
    const int64_t end = std::min(length_before(tokens, 0), std::ssize(labels));
    for (int64_t i = 0; i + 1 < end; ++i) {
      if (labels[i] == kNoLabel || tokens[i] == tokens[i + 1]) continue;
      ++telling;
      if (labels[i] == tokens[i + 1]) ++ahead;
    }
  }
  if (ahead < kFewestLabels || 2 * ahead <= telling) return;
  fmt::print(
      "warning: '{0}' looks already shifted: {1} of {2} labels equal the next token. The model "
      "shifts them itself, so give each label the place of its own token in '{3}'\n",
      text.labels->name, ahead, telling, text.tokens->name);
}

void show_example(const std::vector<Input>& inputs, const DataOptions& options,
                  const Dataset& data) {
  const TextInputs text(inputs);
  const std::string tokenizer = tokenizer_json(options);
  if (text.tokens == nullptr || tokenizer.empty() || options.bytes) return;
  Ids tokens = ids_of(*text.tokens, inputs, data, 0);
  Ids labels = text.labels == nullptr ? Ids() : ids_of(*text.labels, inputs, data, 0);
  const bool has_target = text.model == TextInputs::Model::encoder_decoder;
  const bool has_class = text.model == TextInputs::Model::classifier;
  const int64_t counted = length_before(labels, kNoLabel);
  Ids marks = has_target || has_class ? Ids() : labels;
  tokens.resize(std::min(std::ssize(tokens),
                         std::max(length_before(tokens, 0), marks.empty() ? 0 : counted)));
  // No token comes before the first, from which to guess it.
  if (text.model == TextInputs::Model::decoder && !marks.empty()) marks[0] = kNoLabel;
  nlohmann::json sequences = nlohmann::json::array({runs_of(tokens, marks)});
  if (has_target) {
    std::erase(labels, kNoLabel);
    sequences.push_back(runs_of(labels, labels));
  }
  std::vector<std::string> lines;
  try {
    const CacheWork work("example", alone());
    run_helper({{"tokenizer", tokenizer}, {"sequences", sequences}}, work,
               [&](const std::string& line) { lines.push_back(line); });
  } catch (const Error& error) {
    // Ids need no Python.
    note("no example is shown as text: {}", error.what());
    return;
  }
  if (has_class && counted > 0) {
    const std::vector<std::string> names = data.label_names();
    lines.push_back(fmt::format(
        "[[{}]]", labels[0] < std::ssize(names) ? names[labels[0]] : fmt::to_string(labels[0])));
  }
  fmt::print("an example, with [[ and ]] around what the loss counts:\n  {}\n",
             fmt::join(lines, "\n  "));
}

}  // namespace meshc::runtime
