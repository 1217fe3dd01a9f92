#include "tools/load/settings.h"

#include <nlohmann/json.hpp>
#include <set>

#include "llvm/ADT/StringExtras.h"
#include "tools/base/diagnostics.h"
#include "tools/base/files.h"

using nlohmann::json;

namespace meshc {
namespace {

std::map<std::string, std::string> readConfig(const std::string& path) {
  const std::string text = readTextFile(path, "config");
  auto fail = [&](const std::string& message) {
    throw Failure{{.code = "config", .message = message, .file = path}};
  };
  std::set<std::string> keys;
  auto inspect = [&](int depth, json::parse_event_t event, const json& parsed) {
    const bool opens =
        event == json::parse_event_t::object_start || event == json::parse_event_t::array_start;
    if (opens && depth >= kMaxNesting)
      fail(say("{0} nests deeper than the limit of {1} levels", path, kMaxNesting));
    if (event == json::parse_event_t::key && depth == 1 && !keys.insert(parsed).second) {
      fail(say("{0} has the key {1} twice; keep one", path, parsed.dump()));
    }
    return false;
  };
  auto reasonOf = [](const json::exception& error) {
    return llvm::StringRef(error.what()).split("] ").second.str();
  };
  json config;
  try {
    // A parser that both calls back and keeps values is quadratic in their number.
    std::ignore = json::parse(text, inspect);
    config = json::parse(text);
  } catch (const json::parse_error& error) {
    const llvm::StringRef before = llvm::StringRef(text).take_front(error.byte - 1);
    throw Failure{at(path, 1 + before.count('\n'), before.size() - before.rfind('\n'),
                     {"config", "the config is not valid JSON: " + reasonOf(error)})};
  } catch (const json::exception& error) {
    fail("the config is not valid JSON: " + reasonOf(error));
  }
  if (!config.is_object())
    fail(say("{0} must hold one JSON object, not {1}", path, config.type_name()));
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

/// A later one replaces an earlier one of its name.
std::vector<Feature> readFeatures(const Options& options) {
  std::vector<Feature> features;
  for (const llvm::StringRef item : options.features) {
    const auto [name, kind] = item.rsplit(':');
    Feature feature{name.trim().str()};
    const bool isValid =
        kind.trim().equals_insensitive("float") ||
        (!kind.trim().getAsInteger(10, feature.size.emplace()) && feature.size > 0);
    if (!isValid || feature.name.empty()) {
      throw std::invalid_argument(say("--feature takes NAME:SIZE or NAME:float, not '{0}'", item));
    }
    const auto same = std::ranges::find(features, feature.name, &Feature::name);
    (same == features.end() ? features.emplace_back() : *same) = feature;
  }
  return features;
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
      {"bert", "bert"},   {"gemma3_text", "llama"}, {"gpt2", "gpt2"},
      {"llama", "llama"}, {"mistral", "llama"},     {"mixtral", "llama"},
      {"qwen2", "llama"}, {"qwen3", "llama"},       {"qwen3_moe", "llama"},
      {"t5", "t5"}};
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
  Settings settings{
      readOverrides(options), options.originOf("set"), {}, options.config, readFeatures(options)};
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
