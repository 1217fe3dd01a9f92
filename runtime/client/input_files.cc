#include "runtime/client/input_files.h"

#include <algorithm>
#include <iterator>

#include "runtime/base/files/fingerprint.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/engine/weights/shards.h"

namespace meshc::runtime {

std::unique_ptr<GivenWeights> open_given_weights(const Program& program,
                                                 const CommonOptions& options, World& world) {
  auto weights = std::make_unique<GivenWeights>(program, options.init, options.init_partial);
  if (world.processes() > 1) {
    confirm_agreement(world, {{"--init", fingerprint_of(weight_files(options.init), world)}});
  }
  return weights;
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
    for (const std::string& file : weight_files(options.init)) files.push_back(file);
    files.push_back(index_path(options.init));
    files.push_back(config_path(options.init));
  }
  return files;
}

}  // namespace meshc::runtime
