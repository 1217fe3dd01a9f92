#include "runtime/weights/given_weights.h"

#include <filesystem>
#include <set>
#include <vector>

#include "runtime/messages.h"
#include "runtime/tensors/values.h"
#include "runtime/weights/config.h"
#include "runtime/weights/stored.h"

namespace meshc::runtime {
namespace {

std::string weights_in(const std::string& folder) {
  if (std::filesystem::is_regular_file(folder)) {
    fail("--init takes the folder that holds model.safetensors, and {} is a file", folder);
  }
  return weights_path(folder);
}

}  // namespace

GivenWeights::GivenWeights(const Program& program, const std::string& folder, bool may_lack_tensors)
    : file_(weights_in(folder)), optional_prefix_(program.optional_name_prefix) {
  const std::string config = config_path(folder);
  const bool has_config = std::filesystem::exists(config);
  // The config comes first: a differing key explains a wrong shape better than the shape does.
  if (!program.config.empty() && has_config) check_config(config, program.config);
  check_tensors(program, may_lack_tensors);
  if (!program.config.empty() && !has_config) {
    note("{} is absent, so only the names and shapes of the weights are checked", config);
  }
}

void GivenWeights::check_tensors(const Program& program, bool may_lack_tensors) const {
  std::set<std::string> used;
  std::vector<std::string> missing;
  for (const Variable& variable : program.variables) {
    if (!variable.is_parameter) continue;
    for (const std::string& name : stored_names(variable)) {
      const StoredTensor* tensor = find(name);
      if (tensor == nullptr) {
        missing.push_back(name);
        continue;
      }
      if (tensor->shape != variable.stored_shape) {
        fail("{}: tensor '{}' has shape [{}], but the model needs [{}]; rebuild with its sizes",
             file_.path(), tensor->name, fmt::join(tensor->shape, ", "),
             fmt::join(variable.stored_shape, ", "));
      }
      file_.require_kind(*tensor, Type::f32);
      used.insert(tensor->name);
    }
  }
  std::vector<std::string> unused = file_.names();
  std::erase_if(unused, [&](const std::string& name) { return used.contains(name); });

  if (!missing.empty()) {
    if (used.empty()) {
      fail("{} lacks all of the model's tensors, such as '{}'; it holds: {}", file_.path(),
           missing[0], list_names(unused));
    }
    if (!may_lack_tensors) {
      fail("{} lacks {}; pass --init-partial to start what is missing from its initial values",
           file_.path(), list_names(missing));
    }
    note("not in {}, and so given initial values: {}", file_.path(), list_names(missing));
  }
  if (!unused.empty()) note("unused tensors in {}: {}", file_.path(), list_names(unused));
}

const StoredTensor* GivenWeights::find(const std::string& name) const {
  const StoredTensor* exact = file_.find(name);
  if (exact != nullptr || !name.starts_with(optional_prefix_)) return exact;
  return file_.find(name.substr(optional_prefix_.size()));
}

void GivenWeights::read(const StoredTensor& tensor, int64_t first, int64_t count,
                        float* out) const {
  tensor.read(first, count, out);
  const int64_t bad = find_non_finite(out, count);
  if (bad < count) {
    fail("{}: element {} of tensor '{}' is {}, which is not a finite f32", file_.path(),
         first + bad, tensor.name, tensor.text_at(first + bad));
  }
}

}  // namespace meshc::runtime
