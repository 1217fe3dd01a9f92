#include "tools/load/settings.h"

#include <nlohmann/json.hpp>

#include "llvm/ADT/StringExtras.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"
#include "tools/load/json_text.h"
#include "tools/load/schema.h"

using nlohmann::json;

namespace meshc {
namespace {

std::map<std::string, std::string> readConfig(const std::string& path) {
  const json config = parseJson(readTextFile(path, "config"), path, "config");
  if (!config.is_object()) {
    throw Failure{
        {.code = "config",
         .message = say("{0} must hold one JSON object, not {1}", path, config.type_name()),
         .file = path}};
  }
  std::map<std::string, std::string> values;
  for (const auto& [key, value] : config.items()) values[key] = value.dump();
  return values;
}

std::vector<ScaleByName> readScales(const std::vector<std::string>& items, const char* flag) {
  std::vector<ScaleByName> scales;
  for (const llvm::StringRef item : items) {
    const auto [pattern, text] = item.rsplit('=');
    double factor = 0;
    if (text.trim().getAsDouble(factor) || !(factor >= 0 && factor < 1e30)) {
      throw std::invalid_argument(
          say("{0} takes PATTERN=FACTOR, with a factor from 0 up, not '{1}'", flag, item));
    }
    scales.push_back({pattern.trim().str(), factor});
  }
  return scales;
}

/// The schema's, and then those of --feature. A later one replaces an earlier one of its name.
Schema readFeatures(const Options& options) {
  auto nameOf = [](llvm::StringRef item) { return item.rsplit(':').first.trim().str(); };
  Schema schema;
  std::vector<Feature>& features = schema.features;
  if (!options.schema.empty()) {
    schema = readSchema(options.schema, [&](const std::string& name) {
      return llvm::is_contained(llvm::map_range(options.features, nameOf), name);
    });
  }
  for (const llvm::StringRef item : options.features) {
    const std::string name = nameOf(item), kind = item.rsplit(':').second.trim().lower();
    std::optional<int64_t> size;
    const bool isValid = kind == "float" || kind == "none" ||
                         (!llvm::StringRef(kind).getAsInteger(10, size.emplace()) && size > 0);
    if (!isValid || name.empty()) {
      throw std::invalid_argument(
          say("--feature takes NAME:SIZE or NAME:float, not '{0}'; NAME:none drops one", item));
    }
    const auto same = std::ranges::find(features, name, &Feature::name);
    if (kind != "none") {
      (same == features.end() ? features.emplace_back(Feature{name}) : *same).size = size;
    } else if (same != features.end()) {
      features.erase(same);
    } else {
      const auto names = llvm::map_to_vector(features, [](const Feature& f) { return f.name; });
      throw std::invalid_argument(say("--feature {0}: there is no such feature to drop; {1}", item,
                                      suggest(name, names, "features")));
    }
  }
  return schema;
}

}  // namespace

std::map<std::string, std::string> readOverrides(const Options& options) {
  std::map<std::string, std::string> overrides;
  for (const llvm::StringRef item : options.set) {
    if (item.trim().empty()) continue;
    const auto [name, value] = item.split('=');
    if (name.trim().empty() || value.trim().empty()) {
      throw std::invalid_argument(say("--set takes NAME=VALUE, not '{0}'", item));
    }
    overrides[name.trim().str()] = value.trim();
  }
  return overrides;
}

std::string builtInFor(const std::string& config) {
  static const std::map<std::string, std::string> kBuiltIns{
      {"bert", "bert"},           {"gemma3_text", "llama"}, {"gpt2", "gpt2"},
      {"llama", "llama"},         {"mistral", "llama"},     {"mixtral", "llama"},
      {"next-item", "next-item"}, {"qwen2", "llama"},       {"qwen3", "llama"},
      {"qwen3_moe", "llama"},     {"resnet", "resnet"},     {"t5", "t5"}};
  const std::string type = readConfig(config)["model_type"];
  for (const auto& [served, model] : kBuiltIns) {
    if (type == json(served).dump()) return model;
  }
  throw Failure{
      {.code = "config",
       .message = type.empty()
                      ? say("{0} has no \"model_type\"", config)
                      : say("no built-in model has the \"model_type\" {0} of {1}", type, config),
       .notes = {"those built in are " + llvm::join(llvm::make_first_range(kBuiltIns), ", "),
                 "give a built-in model or a C++ file as the model, and the folder as --config"},
       .file = config}};
}

Settings readSettings(const Options& options) {
  const auto [features, tags] = readFeatures(options);
  Settings settings{readOverrides(options), options.originOf("set"), {}, options.config, features};
  settings.tags = tags;
  if (!options.config.empty()) settings.config = readConfig(options.config);
  settings.beams = options.beams;
  settings.packs = options.pack;
  settings.optimizer = options.optimizer;
  settings.frozen = options.freeze;
  settings.rateScales = readScales(options.lrScale, "--lr-scale");
  settings.decayScales = readScales(options.decayScale, "--decay-scale");
  settings.lora = {options.lora, options.loraAlpha, options.loraDropout};
  for (const llvm::StringRef target : options.loraTargets) {
    if (!target.trim().empty()) settings.lora.targets.push_back(target.trim().str());
  }
  settings.scalesLoss = options.precision == "f16" || options.reducePrecision == "f16";
  return settings;
}

}  // namespace meshc
