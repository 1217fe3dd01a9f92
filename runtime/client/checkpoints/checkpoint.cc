#include "runtime/client/checkpoints/checkpoint.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/base/checksums.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/safetensors/reader.h"
#include "runtime/engine/device/slice_copier.h"
#include "runtime/engine/weights/config.h"
#include "runtime/engine/weights/verify.h"

namespace meshc::runtime {
namespace {

constexpr const char* kModelFact = "the model";
constexpr const char* kOptimizerFact = "the optimizer";
constexpr const char* kConfigPrefix = "config ";
constexpr const char* kVariablePrefix = "variable ";

Manifest read_manifest(const std::string& path, World& world) {
  const std::string text =
      from_first(world, "reading a checkpoint", [&] { return read_small_file(path); });
  return parse_manifest(text, path);
}

void check_model(const std::string& path, const Facts& saved, const Facts& built) {
  // Where one of these differs, the variables that differ with it explain nothing more.
  const auto names = [](Facts facts) {
    std::erase_if(facts, [](const auto& fact) {
      return fact.first != kModelFact && fact.first != kOptimizerFact;
    });
    return facts;
  };
  std::vector<std::string> found = differences(names(saved), "there", names(built), "here");
  if (found.empty()) found = differences(saved, "there", built, "here");
  if (found.empty()) return;
  constexpr size_t kMostShown = 4;
  if (found.size() > kMostShown) {
    found[kMostShown] = fmt::format("and {} more", found.size() - kMostShown);
    found.resize(kMostShown + 1);
  }
  throw Refusal(
      fmt::format("{} is a checkpoint of another model: {}; rebuild to match it, or choose another "
                  "--checkpoint-dir",
                  path, fmt::join(found, "; ")));
}

/// A checkpoint's facts, less those differences from the program's that mean no other model.
Facts in_own_terms(Facts saved, const Program& program) {
  for (const ConfigEntry& entry : program.config) {
    const auto fact = saved.find(kConfigPrefix + entry.key);
    if (fact != saved.end() && std::ranges::count(entry.synonyms, fact->second) != 0) {
      fact->second = entry.value;
    }
  }
  // A setting counts only if both have it: older checkpoints have none.
  Facts settings = setting_facts(program);
  std::erase_if(saved, [&](const auto& fact) {
    return fact.first.starts_with(kSettingPrefix) && !settings.contains(fact.first);
  });
  saved.merge(settings);
  // Only a trained parameter has state, so that of one may have come or gone since.
  Facts built = model_facts(program);
  for (const Variable& variable : program.variables) {
    const std::string fact = kVariablePrefix + variable.name;
    if (!variable.is_weight()) saved.try_emplace(fact, built[fact]);
  }
  std::erase_if(saved, [&](const auto& entry) {
    const std::string& fact = entry.first;
    // The program no longer has that state, and a checkpoint records its owner only in its name.
    const auto owns_it = [&](const Variable& variable) {
      return variable.is_weight() && fact.ends_with("/" + variable.name);
    };
    return fact.starts_with(kVariablePrefix) && !built.contains(fact) &&
           std::ranges::any_of(program.variables, owns_it);
  });
  return saved;
}

std::vector<const StoredTensor*> tensors_of(const Variable& variable,
                                            const SafetensorsReader& file) {
  std::vector<const StoredTensor*> tensors;
  for (const std::string& name : stored_names(variable)) {
    const StoredTensor* tensor = tensors.emplace_back(file.find(name));
    if (tensor == nullptr || tensor->shape != variable.stored_shape) {
      fail("{} has no tensor '{}' of shape [{}]", file.path(), name,
           fmt::join(variable.stored_shape, ", "));
    }
    file.require_kind(*tensor, Type::f32);
  }
  return tensors;
}

}  // namespace

Facts model_facts(const Program& program) {
  Facts facts{{kModelFact, program.model}, {kOptimizerFact, program.optimizer}};
  for (const ConfigEntry& entry : program.config) {
    if (entry.must_match && !is_left_out(entry)) facts[kConfigPrefix + entry.key] = entry.value;
  }
  facts.merge(setting_facts(program));
  for (const Variable& variable : program.variables) {
    std::vector<int64_t> sizes(variable.shape.size());
    std::ranges::transform(variable.shape, sizes.begin(), &Dimension::size);
    facts[kVariablePrefix + variable.name] = fmt::format(
        "[{}] stored as [{}]", fmt::join(sizes, ", "), fmt::join(variable.stored_shape, ", "));
  }
  return facts;
}

Checkpoint::Checkpoint(std::string path, const Program& program, World& world)
    : path_(std::move(path)),
      program_(&program),
      world_(&world),
      manifest_(read_manifest(path_ + "/" + kManifestFile, world)) {
  if (find_function(program, kStepFunction) != nullptr) {
    check_model(path_, in_own_terms(manifest_.model, program), model_facts(program));
  }
  for (const TensorFile& file : kTensorFiles) {
    if (!manifest_.checksums.contains(file.name)) {
      fail("{}/{} is damaged: it does not list {}", path_, kManifestFile, file.name);
    }
  }
}

void Checkpoint::verify(int threads) const {
  for (const auto& [name, contents] : kTensorFiles) {
    verify_variables(*world_, path_ + "/" + name, manifest_.checksums.at(name), threads);
  }
  if (!manifest_.checksums.contains(kConfigFile)) return;
  from_first(*world_, "verifying a file", [&] {
    const MappedFile config(config_path(path_));
    if (checksum(config.bytes()) != manifest_.checksums.at(kConfigFile)) {
      fail("{} does not match its checksum", config.path());
    }
    return "";
  });
}

void Checkpoint::restore(int rank, Device& device) const {
  SliceCopier copier(device);
  for (const auto& [name, contents] : kTensorFiles) {
    const SafetensorsReader file(path_ + "/" + name);
    for (const Variable& variable : program_->variables) {
      if (!holds(contents, variable)) continue;
      // The state of a parameter that was not trained before starts at zero.
      const bool is_saved = manifest_.model.contains(kVariablePrefix + variable.name);
      const auto tensors =
          is_saved ? tensors_of(variable, file) : std::vector<const StoredTensor*>();
      const auto fill = [&](const Run& run, void* values) {
        if (is_saved) {
          tensors[run.item]->read(run.first, run.count, static_cast<float*>(values));
        } else {
          std::fill_n(static_cast<float*>(values), run.count, 0.0F);
        }
        world_->report_progress();
      };
      copier.upload(variable.offset, slice_of(variable, program_->mesh, rank), fill);
    }
  }
}

}  // namespace meshc::runtime
