#include "runtime/client/data_flags.h"

#include <algorithm>

#include "runtime/base/messages.h"
#include "runtime/data/formats/token_type.h"

namespace meshc::runtime {
namespace {

void add_column(const std::string& text, const std::vector<Input>& readers, DataOptions& data) {
  const auto equals = text.find('=');
  if (equals == std::string::npos || equals + 1 == text.size()) {
    refuse("--column", "INPUT=NAME", text);
  }
  const std::string input = text.substr(0, equals);
  std::vector<std::string> inputs(readers.size());
  std::ranges::transform(readers, inputs.begin(), &Input::name);
  if (std::ranges::count(inputs, input) + std::ranges::count(kTextColumns, input) == 0) {
    refuse("--column",
           fmt::format("one of the model's inputs ({}) or a column of text ({})",
                       list_names(inputs), fmt::join(kTextColumns, ", ")),
           input);
  }
  data.columns[input] = text.substr(equals + 1);
}

void add_training_path(const std::string& path, DataOptions& data) {
  data.paths.push_back(path);
  data.training_paths.push_back(path);
}

void add_weighted_path(const std::string& text, DataOptions& data) {
  constexpr double kMostWeight = 1e18;
  const auto colon = std::min(text.find(':'), text.size());
  const double weight = parse_number<double>(text.substr(0, colon)).value_or(0);
  const std::string path = text.substr(std::min(colon + 1, text.size()));
  if (!(weight > 0 && weight <= kMostWeight) || path.empty() || path == kSynthetic) {
    refuse("--mix", "a weight above 0, a colon and a file or folder, as in 0.7:books/", text);
  }
  data.weights.push_back(weight);
  add_training_path(path, data);
}

void set_token_type(const std::string& name, DataOptions& data) {
  if (token_type_named(name) == nullptr) {
    refuse("--token-type", "one of NumPy's integer types, such as uint16 or uint32", name);
  }
  data.token_type = name;
}

}  // namespace

void add_column_flag(Flags& flags, const std::vector<Input>& inputs, DataOptions& data) {
  flags.value("--column", "INPUT=NAME", "Read an input, or text, from a column with another name",
              [&](const std::string& text) { add_column(text, inputs, data); });
}

Flag add_data_flags(Flags& flags, const Function& function, DataOptions& data) {
  const Flag paths = flags.values("--data", "PATH", "Files of text or ids, folders, or `synthetic`",
                                  [&](const std::string& path) { add_training_path(path, data); });
  if (function.name == kStepFunction) {
    flags
        .values("--mix", "WEIGHT:PATH", "Draw examples from files or folders in these proportions",
                [&](const std::string& text) { add_weighted_path(text, data); })
        .excludes(paths);
  }
  add_column_flag(flags, function.inputs, data);
  flags.value("--token-type", "TYPE",
              "The type of the ids in a .bin without a header, such as uint16",
              [&](const std::string& name) { set_token_type(name, data); });
  flags.toggle("--bytes", data.bytes, true,
               "Read text as bytes even if the vocabulary is larger than 256");
  flags.toggle("--no-shuffle", data.shuffle, false, "Take rows in file order");
  flags.path("--tokenizer", "DIR", data.tokenizer,
             "A Hugging Face tokenizer, for text and special tokens; default: that of --init");
  flags.toggle("--truncate", data.truncate, true, "Cut rows that are longer than their input");
  flags.toggle("--check-data", data.check, true, "Validate and summarize all the data, then exit");
  flags.number("--print-examples", data.printed_examples, kCount,
               "Print the first N examples as the model gets them, then exit");
  return paths;
}

void check_data_paths(const std::string& flag, const std::vector<std::string>& paths) {
  const auto synthetic = std::ranges::count(paths, kSynthetic);
  if (synthetic == 0 || synthetic == std::ssize(paths)) return;
  throw UsageError(fmt::format("{} takes either files or `synthetic`, not both", flag));
}

Facts reading_facts(const DataOptions& options, const Dataset& data) {
  Facts facts;
  if (options.truncate) facts["--truncate"] = "given";
  const std::string digest = data.tokenizer_digest();
  if (!options.tokenizer.empty() || !digest.empty()) facts["--tokenizer"] = digest;
  if (const auto names = data.label_names(); !names.empty()) {
    facts["the order of the labels"] = fmt::to_string(fmt::join(names, ", "));
  }
  if (!options.token_type.empty()) facts["--token-type"] = options.token_type;
  if (!options.weights.empty()) facts["--mix"] = fmt::to_string(fmt::join(options.weights, ", "));
  if (options.eval_fraction > 0) facts["--eval-fraction"] = fmt::to_string(options.eval_fraction);
  for (const auto& [input, name] : options.columns) {
    if (name != input) facts["--column " + input] = name;
  }
  return facts;
}

}  // namespace meshc::runtime
