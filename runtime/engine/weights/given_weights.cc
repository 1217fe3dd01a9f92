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

bool holds_integers(const StoredTensor& tensor) {
  return tensor.dtype != nullptr && tensor.dtype->to_floats == nullptr;
}

}  // namespace

GivenWeights::GivenWeights(const Program& program, const std::string& folder, bool may_lack_tensors,
                           const std::string& adapter)
    : optional_prefix_(program.optional_name_prefix), tied_names_(program.tied_names) {
  if (adapter.empty() && std::filesystem::exists(adapter_config_path(folder))) {
    fail(
        "--init {} holds an adapter; give it as --adapter, and a folder with only the base model "
        "as --init",
        folder);
  }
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
  if (!adapter.empty()) take_adapter(program, adapter);
  if (may_lack_tensors) drop_other_heads(program);
  check_tensors(program, may_lack_tensors);
  if (!program.config.empty() && !has_config) {
    note("{} is absent, so only the names and shapes of the weights are checked", config);
  }
}

void GivenWeights::take_adapter(const Program& program, const std::string& folder) {
  const Lora given = read_adapter_config(folder);
  const SafetensorsReader& file = files_.emplace_back(adapter_weights_path(folder));
  const bool merges = program.lora.rank == 0;
  const std::vector<std::string> names = file.names();
  std::set<std::string> unused(names.begin(), names.end());
  bool is_whole = true;
  for (const Variable& variable : program.variables) {
    if (!variable.is_weight() || variable.is_copy || !(merges || variable.is_fresh)) continue;
    for (const std::string& name : stored_names(variable)) {
      const std::string own = name_in_adapter(name);
      if (unused.erase(own) != 0) {
        replaced_[name] = file.find(own);
        homes_[own] = &file;
      } else if (is_factor(name)) {
        is_whole = false;
      } else if (std::optional<LowRank> term =
                     LowRank::find(file, given, name, variable.stored_shape);
                 term && find(name) != nullptr) {
        merged_.emplace(find(name), std::move(*term));
        for (const char factor : {'A', 'B'}) unused.erase(factor_name(name, factor));
      }
    }
  }
  if (!merges && (!is_whole || !unused.empty() || given.rank != program.lora.rank ||
                  static_cast<float>(given.alpha) != static_cast<float>(program.lora.alpha))) {
    fail(
        "{} is another kind of adapter than this executable's; rebuild with --lora {} --lora-alpha "
        "{} and its "
        "target_modules as --lora-targets, or without --lora to merge it",
        folder, given.rank, given.alpha);
  }
  if (!unused.empty()) {
    fail("{} is an adapter for another model: nothing here takes {}", file.path(),
         list_names({unused.begin(), unused.end()}));
  }
  if (merges) note("the adapter in {} is merged into the weights", folder);
}

/// Such as a classifier for another number of classes.
void GivenWeights::drop_other_heads(const Program& program) {
  for (const Variable& variable : program.variables) {
    if (!variable.is_fresh) continue;
    for (const std::string& name : stored_names(variable)) {
      const StoredTensor* tensor = find_spelled(name);
      if (tensor != nullptr && tensor->shape != variable.stored_shape) homes_.erase(tensor->name);
    }
  }
}

void GivenWeights::check_tensors(const Program& program, bool may_lack_tensors) const {
  std::set<std::string> used;
  std::vector<std::string> missing, fresh;
  for (const Variable& variable : program.variables) {
    if (!variable.is_weight() || variable.is_copy) continue;
    for (const std::string& name : stored_names(variable)) {
      const StoredTensor* tensor = find(name);
      if (tensor == nullptr) {
        if (!is_factor(name) && !is_batch_counter(name))
          (variable.is_fresh ? fresh : missing).push_back(name);
        continue;
      }
      if (tensor->shape != variable.stored_shape) {
        fail("{}: tensor '{}' has shape [{}], but the model needs [{}]; rebuild with its sizes{}",
             homes_.at(tensor->name)->path(), tensor->name, fmt::join(tensor->shape, ", "),
             fmt::join(variable.stored_shape, ", "),
             variable.is_fresh && !may_lack_tensors ? ", or pass --init-partial to start a new head"
                                                    : "");
      }
      const bool counts = is_batch_counter(name) && holds_integers(*tensor);
      homes_.at(tensor->name)->require_kind(*tensor, counts ? Type::i32 : Type::f32);
      used.insert(tensor->name);
    }
  }
  std::vector<std::string> unused;
  for (const auto& [name, file] : homes_) {
    if (!used.contains(name) && !is_batch_counter(name)) unused.push_back(name);
  }

  if (!missing.empty()) {
    if (used.empty()) {
      fail("{} lacks all of the model's tensors, such as '{}'; it holds: {}", source_, missing[0],
           list_names(unused));
    }
    if (program.lora.rank > 0) {
      fail(
          "{} lacks {}, which no adapter would hold; write whole weights first, from a build "
          "without --lora, with --init-partial --steps 0 --save",
          source_, list_names(missing));
    }
    if (!may_lack_tensors) {
      fail("{} lacks {}; pass --init-partial to start what is missing from its initial values",
           source_, list_names(missing));
    }
    note("not in {}, and so given initial values: {}", source_, list_names(missing));
  }
  if (!fresh.empty()) note("a new head starts from its initial values: {}", list_names(fresh));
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
  if (const auto own = replaced_.find(name); own != replaced_.end()) return own->second;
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
  if (holds_integers(tensor)) {
    std::vector<int32_t> counts(count);
    tensor.read(first, count, counts.data());
    std::ranges::transform(counts, out, [](int32_t x) { return static_cast<float>(x); });
    return;
  }
  tensor.read(first, count, out);
  const int64_t bad = find_non_finite(out, count);
  if (bad < count) {
    fail("{}: element {} of tensor '{}' is {}, which is not a finite f32",
         homes_.at(tensor.name)->path(), first + bad, tensor.name, tensor.text_at(first + bad));
  }
  if (const auto term = merged_.find(&tensor); term != merged_.end())
    term->second.add_to(first, count, out);
}

}  // namespace meshc::runtime
