#include "runtime/client/input_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "runtime/base/checksums.h"
#include "runtime/base/files/fingerprint.h"
#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/data/text/label_names.h"
#include "runtime/engine/weights/shards.h"

namespace meshc::runtime {
namespace {

std::vector<std::string> given_files(const CommonOptions& options) {
  std::vector<std::string> files = weight_files(options.init);
  if (!options.adapter.empty())
    files.insert(files.end(),
                 {adapter_weights_path(options.adapter), adapter_config_path(options.adapter)});
  return files;
}

}  // namespace

Facts base_facts(const Program& program, const CommonOptions& options, World& world) {
  if (!program.has_base()) return {};
  uint64_t names = 0;
  for (const Variable& variable : program.variables) {
    if (variable.is_base) names = checksum(variable.name, names);
  }
  std::string source = "initial values";
  if (!options.init.empty())
    source = fingerprint_of(
        program.lora.rank == 0 ? given_files(options) : weight_files(options.init), world);
  if (options.init.empty() || options.init_partial)
    source += fmt::format(" at --seed {}", options.seed);
  Facts facts{{"the source of the frozen weights", source},
              {"the choice of frozen weights", to_hex(names)}};
  if (program.lora.rank > 0) facts["--lora-alpha"] = fmt::to_string(program.lora.alpha);
  return facts;
}

std::unique_ptr<GivenWeights> open_given_weights(const Program& program,
                                                 const CommonOptions& options, World& world) {
  auto weights =
      std::make_unique<GivenWeights>(program, options.init, options.init_partial, options.adapter);
  if (world.processes() > 1) {
    confirm_agreement(world, {{"--init", fingerprint_of(given_files(options), world)}});
  }
  return weights;
}

void tell_data_of_weights(CommonOptions& options) {
  if (options.init.empty()) return;
  options.data.model_folder = options.init;
  const std::string own = adapter_labels_path(options.adapter);
  const bool has_own = !options.adapter.empty() && std::filesystem::exists(own);
  options.data.label_file = has_own ? own : config_path(options.init);
}

std::vector<std::string> label_names(const CommonOptions& options, const Dataset* data) {
  const std::vector<std::string> trained =
      data != nullptr ? data->label_names() : std::vector<std::string>();
  return trained.empty() ? saved_labels(options.data.label_file) : trained;
}

std::vector<std::string> input_files(const CommonOptions& options,
                                     std::initializer_list<const Dataset*> data) {
  std::vector<std::string> files;
  for (const Dataset* read : data) {
    if (read == nullptr) continue;
    std::ranges::copy(read->files(), std::back_inserter(files));
    std::ranges::copy(read->tokenizer_files(), std::back_inserter(files));
  }
  files.emplace_back("/proc/self/exe");
  if (!options.init.empty()) {
    for (const std::string& file : given_files(options)) files.push_back(file);
    for (const std::string& file : companion_files(options.init)) files.push_back(file);
    files.push_back(index_path(options.init));
    files.push_back(config_path(options.init));
  }
  return files;
}

}  // namespace meshc::runtime
