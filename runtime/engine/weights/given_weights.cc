#include "runtime/engine/weights/given_weights.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "runtime/base/messages.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/base/tensors/values.h"
#include "runtime/engine/weights/config.h"
#include "runtime/engine/weights/shards.h"

namespace meshc::runtime {
namespace {

constexpr int64_t kComparedElements = 1 << 16;

/// Files converted from TensorFlow call a norm's weight gamma, and its bias beta.
std::string older_spelling(const std::string& name) {
  const std::string stem = name.substr(0, name.rfind('.') + 1), last = name.substr(stem.size());
  if (last == "weight") return stem + "gamma";
  return last == "bias" ? stem + "beta" : name;
}

}  // namespace

GivenWeights::GivenWeights(const Program& program, const std::string& folder, bool may_lack_tensors)
    : optional_prefix_(program.optional_name_prefix), tied_names_(program.tied_names) {
  for (const std::string& path : weight_files(folder)) {
    const SafetensorsReader& file = files_.emplace_back(path);
    for (const std::string& name : file.names()) {
      const auto [home, is_new] = homes_.emplace(name, &file);
      if (!is_new)
        fail("both {} and {} hold '{}'; download them again", home->second->path(), path, name);
    }
  }
  source_ = files_.size() == 1 ? files_[0].path() : index_path(folder);
  const std::string config = config_path(folder);
  const bool has_config = std::filesystem::exists(config);
  // The config comes first: a differing key explains a wrong shape better than the shape does.
  if (!program.config.empty() && has_config) check_config(config, program.config);
  for (const SafetensorsReader& file : files_)
    check_settings(file.path(), file.metadata(), program);
  check_tied_names();
  check_tensors(program, may_lack_tensors);
  if (!program.config.empty() && !has_config) {
    note("{} is absent, so only the names and shapes of the weights are checked", config);
  }
}

void GivenWeights::check_tensors(const Program& program, bool may_lack_tensors) const {
  std::set<std::string> used;
  std::vector<std::string> missing;
  for (const Variable& variable : program.variables) {
    if (!variable.is_parameter()) continue;
    for (const std::string& name : stored_names(variable)) {
      const StoredTensor* tensor = find(name);
      if (tensor == nullptr) {
        missing.push_back(name);
        continue;
      }
      if (tensor->shape != variable.stored_shape) {
        fail("{}: tensor '{}' has shape [{}], but the model needs [{}]; rebuild with its sizes",
             homes_.at(tensor->name)->path(), tensor->name, fmt::join(tensor->shape, ", "),
             fmt::join(variable.stored_shape, ", "));
      }
      homes_.at(tensor->name)->require_kind(*tensor, Type::f32);
      used.insert(tensor->name);
    }
  }
  std::vector<std::string> unused;
  for (const auto& [name, file] : homes_) {
    if (!used.contains(name)) unused.push_back(name);
  }

  if (!missing.empty()) {
    if (used.empty()) {
      fail("{} lacks all of the model's tensors, such as '{}'; it holds: {}", source_, missing[0],
           list_names(unused));
    }
    if (!may_lack_tensors) {
      fail("{} lacks {}; pass --init-partial to start what is missing from its initial values",
           source_, list_names(missing));
    }
    note("not in {}, and so given initial values: {}", source_, list_names(missing));
  }
  if (!unused.empty()) note("unused tensors in {}: {}", source_, list_names(unused));
}

void GivenWeights::check_tied_names() const {
  for (const auto& [name, parameter, remedy] : tied_names_) {
    const StoredTensor *copy = find_spelled(name), *original = find(parameter);
    if (copy == nullptr || copy == original || same_values(*copy, *original)) continue;
    fail("{}: '{}' differs from '{}', but this executable ties them; {}", source_, copy->name,
         original->name, remedy);
  }
}

bool GivenWeights::same_values(const StoredTensor& a, const StoredTensor& b) const {
  if (a.shape != b.shape) return false;
  for (const StoredTensor* each : {&a, &b}) homes_.at(each->name)->require_kind(*each, Type::f32);
  const int64_t elements = a.elements();
  std::vector<float> first, second;
  for (int64_t at = 0; at < elements; at += kComparedElements) {
    first.resize(std::min(kComparedElements, elements - at));
    second.resize(first.size());
    read(a, at, std::ssize(first), first.data());
    read(b, at, std::ssize(second), second.data());
    if (first != second) return false;
  }
  return true;
}

const StoredTensor* GivenWeights::find(const std::string& name) const {
  const StoredTensor* tensor = find_spelled(name);
  for (const TiedName& tied : tied_names_) {
    if (tensor == nullptr && tied.parameter == name) tensor = find_spelled(tied.name);
  }
  return tensor;
}

const StoredTensor* GivenWeights::find_spelled(const std::string& name) const {
  const std::string bare =
      name.substr(name.starts_with(optional_prefix_) ? optional_prefix_.size() : 0);
  for (const std::string& spelling : {name, bare, older_spelling(name), older_spelling(bare)}) {
    const auto home = homes_.find(spelling);
    if (home != homes_.end()) return home->second->find(spelling);
  }
  return nullptr;
}

void GivenWeights::read(const StoredTensor& tensor, int64_t first, int64_t count,
                        float* out) const {
  tensor.read(first, count, out);
  const int64_t bad = find_non_finite(out, count);
  if (bad < count) {
    fail("{}: element {} of tensor '{}' is {}, which is not a finite f32",
         homes_.at(tensor.name)->path(), first + bad, tensor.name, tensor.text_at(first + bad));
  }
}

}  // namespace meshc::runtime
