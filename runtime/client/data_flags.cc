#include "runtime/client/data_flags.h"

#include <algorithm>

#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

void add_column(const std::string& text, const Function& function, DataOptions& data) {
  const auto equals = text.find('=');
  if (equals == std::string::npos || equals + 1 == text.size()) {
    refuse("--column", "INPUT=NAME", text);
  }
  const std::string input = text.substr(0, equals);
  std::vector<std::string> inputs(function.inputs.size());
  std::ranges::transform(function.inputs, inputs.begin(), &Input::name);
  if (std::ranges::count(inputs, input) == 0) {
    refuse("--column", "one of the model's inputs (" + list_names(inputs) + ")", input);
  }
  data.columns[input] = text.substr(equals + 1);
}

}  // namespace

Flag add_data_flags(Flags& flags, const Function& function, DataOptions& data) {
  const Flag paths =
      flags.paths("--data", data.paths,
                  "Parquet, HDF5, Megatron, safetensors or text files, folders, or `synthetic`");
  flags.value("--column", "INPUT=NAME", "Read an input from a column with another name",
              [&](const std::string& text) { add_column(text, function, data); });
  flags.toggle("--bytes", data.bytes, true,
               "Read text as bytes even if the vocabulary is larger than 256");
  flags.toggle("--no-shuffle", data.shuffle, false, "Take rows in file order");
  flags.path("--tokenizer", "DIR", data.tokenizer,
             "A Hugging Face tokenizer, for the ids of special tokens");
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
  if (!options.tokenizer.empty()) facts["--tokenizer"] = data.tokenizer_digest();
  if (options.eval_fraction > 0) facts["--eval-fraction"] = fmt::to_string(options.eval_fraction);
  for (const auto& [input, name] : options.columns) {
    if (name != input) facts["--column " + input] = name;
  }
  return facts;
}

}  // namespace meshc::runtime
