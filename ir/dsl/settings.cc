// Values that come from `--set`, from a config, or from the model itself.

#include <charconv>
#include <cmath>

#include "ir/dsl/digest.h"
#include "ir/dsl/recorder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace json = llvm::json;

namespace meshc {
namespace {

std::string toText(const json::Value& value) {
  if (value.kind() != json::Value::Number) return llvm::formatv("{0}", value);
  if (const std::optional<int64_t> whole = value.getAsInteger()) return std::to_string(*whole);
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), *value.getAsNumber()).ptr};
}

void refuseMisspelling(Recorder& r, llvm::StringRef given, llvm::StringRef key) {
  if (given == key || !given.trim().equals_insensitive(key)) return;
  r.fail("{0} has the key \"{1}\", which is spelled \"{2}\"", r.settings.configPath, given, key);
}

/// The names that lead from the config's root to a value.
using Path = llvm::SmallVector<llvm::StringRef, 2>;

/// One for each spelling, so "a.b|c" gives {a, b} and {c}.
llvm::SmallVector<Path, 1> pathsOf(const ConfigKey& key) {
  llvm::SmallVector<Path, 1> paths;
  for (const llvm::StringRef spelling : llvm::split(key.name, '|')) {
    if (!spelling.empty()) spelling.split(paths.emplace_back(), '.');
  }
  return paths;
}

/// Null if the config has nothing at `path`.
json::Value readPath(Recorder& r, llvm::ArrayRef<llvm::StringRef> path) {
  const llvm::StringRef name = path.back();
  if (path.size() == 1) {
    for (const auto& [given, value] : r.settings.config) refuseMisspelling(r, given, name);
    const auto found = r.settings.config.find(name.str());
    return found == r.settings.config.end() ? nullptr : llvm::cantFail(json::parse(found->second));
  }
  const json::Value holder = readPath(r, path.drop_back());
  if (holder.getAsNull()) return nullptr;
  const json::Object* object = holder.getAsObject();
  if (!object) {
    r.fail("\"{0}\" in {1} must be an object", llvm::join(path.drop_back(), "."),
           r.settings.configPath);
  }
  for (const auto& [given, value] : *object) refuseMisspelling(r, given, name);
  return object->get(name) ? *object->get(name) : nullptr;
}

struct Configured {
  json::Value value = nullptr;
  std::string spelling;
};

/// The value is null if the config has `key` under none of its spellings.
Configured readConfig(Recorder& r, const ConfigKey& key) {
  Configured found;
  for (const Path& path : pathsOf(key)) {
    json::Value value = readPath(r, path);
    if (value.getAsNull()) continue;
    const std::string spelling = llvm::join(path, ".");
    if (!found.value.getAsNull() && found.value != value) {
      r.fail("\"{0}\" and \"{1}\" in {2} differ, but mean the same; keep one", found.spelling,
             spelling, r.settings.configPath);
    }
    found = {std::move(value), spelling};
  }
  return found;
}

mlir::ArrayAttr pathsAttr(mlir::Builder& b, llvm::ArrayRef<Path> paths) {
  llvm::SmallVector<mlir::Attribute> attributes;
  for (const Path& path : paths) attributes.push_back(b.getStrArrayAttr(path));
  return b.getArrayAttr(attributes);
}

void recordKey(Recorder& r, const ConfigKey& key, const std::string& value,
               const json::Value& implied, bool isImplied, mlir::ArrayAttr synonyms = {}) {
  const auto paths = pathsOf(key);
  for (const Path& path : paths) {
    if (r.settings.config.contains(path.front().str())) r.readsConfig = true;
  }
  if (paths.empty() || key.use == ConfigKey::Use::suggests) return;
  if (!r.savedKeys.insert(key.name).second) return;
  named::Builder b = r.metadata();
  const bool leftOut = key.use == ConfigKey::Use::extends && isImplied;
  named::ConfigOp::create(b, key.name, leftOut ? "null" : value, toText(implied),
                          pathsAttr(b, paths), key.use != ConfigKey::Use::trains, synonyms);
}

/// Whether neither a config nor the model says if weights suit another value.
bool isKeyless(const ConfigKey& key) {
  return key.name.empty() && key.use == ConfigKey::Use::defines;
}

void recordSetting(Recorder& r, const std::string& name, llvm::StringRef value,
                   llvm::ArrayRef<std::string> others = {}) {
  if (!r.settingNames.insert(name).second) return;
  named::Builder b = r.metadata();
  named::SettingOp::create(b, name, value,
                           b.getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(others)));
}

/// Of the option that `value` spells; none if there is no such option.
llvm::SmallVector<llvm::StringRef> spellingsOf(const json::Value& value,
                                               llvm::ArrayRef<std::string> options) {
  for (const std::string& option : options) {
    auto spellings = llvm::to_vector_of<llvm::StringRef>(llvm::split(option, '|'));
    if (llvm::is_contained(spellings, value.getAsString())) return spellings;
  }
  return {};
}

std::string firstSpelling(llvm::StringRef option) { return option.split('|').first.str(); }

bool isSize(const json::Value& value) {
  const int64_t given = value.getAsInteger().value_or(0);
  return given >= 1 && given <= kMaxDimensionSize;
}

/// The text of `--set` is a number, a boolean or a list, if the model's own value is one.
json::Value parseOverride(const std::string& text, const json::Value& fallback) {
  const std::string lower = llvm::StringRef(text).lower();
  if (fallback.getAsArray()) {
    json::Array list;
    for (const llvm::StringRef item : llvm::split(lower, 'x'))
      list.push_back(parseOverride(item.trim().str(), 0));
    return list;
  }
  if (fallback.getAsBoolean() && llvm::is_contained({"true", "false", "1", "0"}, lower)) {
    return lower == "true" || lower == "1";
  }
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (fallback.getAsNumber() && stop == end && error == std::errc()) return number;
  return text;
}

struct Declaration {
  const std::string& name;
  json::Value fallback;
  const ConfigKey& key;
  bool isDimension;
  bool isReal = false;
  llvm::ArrayRef<std::string> options;
};

json::Value declare(Recorder& r, const Declaration& declaration, const std::string& expected,
                    llvm::function_ref<bool(const json::Value&)> isValid) {
  const auto& [name, fallback, key, isDimension, isReal, options] = declaration;
  json::Value value = fallback;
  std::string origin = "the model";
  if (const auto set = r.settings.overrides.find(name); set != r.settings.overrides.end()) {
    value = parseOverride(set->second, fallback);
    origin = r.settings.overridesOrigin;
    // The value is saved inside the config's own objects, so those must be sound all the same.
    for (const Path& path : pathsOf(key)) {
      if (path.size() > 1) readPath(r, path);
    }
  } else if (Configured configured = readConfig(r, key); !configured.value.getAsNull()) {
    value = std::move(configured.value);
    origin = llvm::formatv("\"{0}\" in {1}", configured.spelling, r.settings.configPath);
  }
  if (!isValid(value)) {
    r.fail("{0} is {1} (from {2}), but must be {3}", name, toText(value), origin, expected);
  }
  named::Builder b = r.metadata();
  named::DeclareOp::create(b, name, toText(value), origin, isDimension);
  llvm::SmallVector<mlir::Attribute> synonyms;
  for (const llvm::StringRef spelling : spellingsOf(value, options)) {
    if (value.getAsString() != spelling) synonyms.push_back(b.getStringAttr(toText(spelling)));
  }
  // transformers refuses an integer where it expects a float.
  recordKey(r, key, toText(value) + (isReal && value.getAsInteger() ? ".0" : ""), fallback,
            value == fallback, synonyms.empty() ? nullptr : b.getArrayAttr(synonyms));
  return value;
}

}  // namespace

/// Token ids and the like mean nothing to the model, but belong with the saved weights. They go in
/// front of the model's own keys, which may overwrite them or their parts.
void Recorder::keepOtherConfigKeys() {
  if (!settings.configPath.empty() && !readsConfig) {
    fail("{0} has no key that {1} reads; check that it is this model's config", settings.configPath,
         definition.name);
  }
  named::Builder front = b;
  front.setInsertionPointToStart(module->getBody());
  for (const auto& [key, value] : settings.config) {
    // Saved weights are f32, whatever the config's were.
    if (savedKeys.contains(key) || key == "dtype" || key == "torch_dtype") continue;
    const Path path(1, llvm::StringRef(key));
    named::ConfigOp::create(front, key, value, "", pathsAttr(front, path), false, nullptr);
  }
}

void Recorder::finishSettings() {
  // The shapes in a file do not show how a merged axis divides, as into heads and their depth.
  for (const Parameter& parameter : parameters) {
    for (const Shape& axis : parameter.axes) {
      for (const Dim& dim : axis) {
        if (axis.size() == 1 || !keylessDims.contains(dim.name)) continue;
        recordSetting(*this, dim.name, keylessDims.at(dim.name));
      }
    }
  }
  if (settings.function != ModelFunction::evaluate || settingNames.empty()) return;
  program.setLossDigest(digestOf(function, loss));
}

Dim Model::dim(const std::string& name, int64_t size, const ConfigKey& key, Where where) {
  Recorder& r = Recorder::at(where);
  const std::string expected = llvm::formatv("a whole number from 1 to {0}", kMaxDimensionSize);
  Dim dim{name, *declare(r, {name, size, key, true}, expected, isSize).getAsInteger()};
  r.dimension(dim);
  if (isKeyless(key)) r.keylessDims.emplace(name, std::to_string(dim.size));
  return dim;
}

double Model::setting(const std::string& name, double value, const ConfigKey& key, Where where) {
  auto isNumber = [](const json::Value& given) {
    return std::isfinite(given.getAsNumber().value_or(NAN));
  };
  Recorder& r = Recorder::at(where);
  value = *declare(r, {name, value, key, false, true}, "a finite number", isNumber).getAsNumber();
  // A nearby value, which for a rate is a rate too.
  if (isKeyless(key)) recordSetting(r, name, toText(value), toText(value == 0 ? 0.1 : 0.9 * value));
  return value;
}

int64_t Model::integer(const std::string& name, int64_t value, const ConfigKey& key, Where where) {
  auto isInteger = [](const json::Value& given) { return given.getAsInteger().has_value(); };
  Recorder& r = Recorder::at(where);
  value = *declare(r, {name, value, key, false}, "a whole number", isInteger).getAsInteger();
  if (isKeyless(key)) recordSetting(r, name, toText(value), toText(value + (value > 1 ? -1 : 1)));
  return value;
}

bool Model::flag(const std::string& name, bool value, const ConfigKey& key, Where where) {
  auto isBoolean = [](const json::Value& given) { return given.getAsBoolean().has_value(); };
  Recorder& r = Recorder::at(where);
  value = *declare(r, {name, value, key, false}, "true or false", isBoolean).getAsBoolean();
  if (isKeyless(key)) recordSetting(r, name, toText(value), toText(!value));
  return value;
}

std::string Model::choice(const std::string& name, const std::vector<std::string>& options,
                          const ConfigKey& key, Where where) {
  Recorder& r = Recorder::at(where);
  if (options.empty()) r.fail("the choice {0} has no options", name);
  auto isOption = [&](const json::Value& given) { return !spellingsOf(given, options).empty(); };
  const std::string expected = "one of those implemented: " + llvm::join(options, ", ");
  const json::Value value = declare(
      r, {name, firstSpelling(options.front()), key, false, false, options}, expected, isOption);
  if (isKeyless(key)) {
    const llvm::StringRef chosen = spellingsOf(value, options).front();
    auto others = llvm::to_vector(llvm::map_range(options, firstSpelling));
    llvm::erase(others, chosen);
    recordSetting(r, name, chosen, others);
  }
  return value.getAsString()->str();
}

std::optional<int64_t> Model::limit(const std::string& name, std::optional<int64_t> value,
                                    const std::string& key, Where where) {
  Recorder& r = Recorder::at(where);
  auto isLimit = [](const json::Value& given) { return given.getAsInteger().value_or(-1) >= 0; };
  // Here, unlike elsewhere, null does not mean the default.
  const int64_t fallback = r.settings.config.contains(key) ? 0 : value.value_or(0);
  const int64_t limit = *declare(r, {name, fallback, suggestion_key(key), false},
                                 "a whole number, 0 or more", isLimit)
                             .getAsInteger();
  const json::Value implied = value ? json::Value(*value) : nullptr;
  // Where weights' config has null, the runtime assumes `implied`, and so cannot check for none.
  recordKey(r, limit == 0 && value ? training_key(key) : ConfigKey(key),
            limit == 0 ? "null" : toText(limit), implied, false);
  return limit == 0 ? std::nullopt : std::optional(limit);
}

std::vector<int64_t> Model::sizes(const std::string& name, const std::vector<int64_t>& values,
                                  const ConfigKey& key, Where where) {
  auto areSizes = [](const json::Value& given) {
    const json::Array* list = given.getAsArray();
    return list != nullptr && !list->empty() && llvm::all_of(*list, isSize);
  };
  const json::Value list =
      declare(Recorder::at(where), {name, json::Array(values), key, false},
              "a list of whole numbers from 1 up, which --set writes as 3x4x6", areSizes);
  std::vector<int64_t> sizes;
  for (const json::Value& size : *list.getAsArray()) sizes.push_back(*size.getAsInteger());
  return sizes;
}

std::vector<std::string> Model::config_list(const std::string& key, Where where) {
  Recorder& r = Recorder::at(where);
  const json::Value given = readConfig(r, key).value;
  std::vector<std::string> list;
  auto add = [&](const json::Value* entry) {
    if (entry == nullptr || !entry->getAsString()) {
      r.fail("\"{0}\" in {1} is {2}, but must list strings, or map 0, 1, 2, ... to them", key,
             r.settings.configPath, toText(given));
    }
    list.push_back(entry->getAsString()->str());
  };
  if (const json::Array* array = given.getAsArray()) {
    for (const json::Value& entry : *array) add(&entry);
  } else if (const json::Object* object = given.getAsObject()) {
    for (const size_t i : llvm::seq(object->size())) add(object->get(std::to_string(i)));
  } else if (!given.getAsNull()) {
    add(nullptr);
  }
  return list;
}

void Model::save_config_list(const ConfigKey& key, const std::vector<std::string>& list,
                             bool mapped) {
  Recorder& r = Recorder::current();
  json::Object object;
  for (const auto [i, entry] : llvm::enumerate(list)) object[std::to_string(i)] = entry;
  const json::Value value = mapped ? json::Value(std::move(object)) : json::Array(list);
  if (!r.savedKeys.insert(key.name).second) return;
  named::Builder b = r.metadata();
  named::ConfigOp::create(b, key.name, toText(value), "", pathsAttr(b, pathsOf(key)),
                          key.use != ConfigKey::Use::trains, nullptr);
}

bool Model::is_set(const std::string& name) {
  return Recorder::current().settings.overrides.contains(name);
}

std::vector<Feature> Model::features() {
  Recorder& r = Recorder::current();
  r.readsFeatures = true;
  return r.settings.features;
}

void Model::require_config(const std::string& key,
                           std::variant<std::nullptr_t, bool, std::string> value, Where where) {
  Recorder& r = Recorder::at(where);
  const json::Value required = std::visit([](auto&& v) { return json::Value(v); }, value);
  const auto [given, spelling] = readConfig(r, key);
  if (!given.getAsNull() && given != required) {
    r.fail("\"{0}\": {1} in {2} is not implemented: {3} needs that key {4}", spelling,
           toText(given), r.settings.configPath, r.definition.name,
           required.getAsNull() ? "absent, as it belongs to another kind of config"
                                : "absent or " + toText(required));
  }
  if (!required.getAsNull()) recordKey(r, key, toText(required), required, true);
}

}  // namespace meshc
