#include "runtime/engine/weights/config.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "runtime/base/files/json.h"
#include "runtime/base/files/mapped_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/numbers.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;

bool same_value(const Json& a, const Json& b) {
  // The program computes in f32, so digits past that precision change nothing.
  if (a.is_number_float() && b.is_number_float()) return a.get<float>() == b.get<float>();
  return a == b;
}

struct Place {
  std::string spelling;
  Json::json_pointer pointer;
};

std::vector<Place> spellings_of(const ConfigEntry& entry) {
  std::vector<Place> places;
  for (const ConfigEntry::Path& path : entry.paths) {
    Place& place = places.emplace_back();
    place.spelling = fmt::format("{}", fmt::join(path, "."));
    for (const std::string& name : path) place.pointer /= name;
  }
  return places;
}

bool has_value(const Json& config, const Json::json_pointer& pointer) {
  return config.contains(pointer) && !config[pointer].is_null();
}

/// Those of the entry's spellings that `config` has, or else the first.
std::vector<Place> places_of(const ConfigEntry& entry, const Json& config) {
  std::vector<Place> places = spellings_of(entry);
  const Place first = places.front();
  std::erase_if(places, [&](const Place& place) { return !has_value(config, place.pointer); });
  return places.empty() ? std::vector{first} : places;
}

/// Versions of a library look for one key in different objects, and each takes its absence for the
/// implied value. So every such object gets the key, but none is made just for the implied value.
std::vector<Place> places_to_save(const ConfigEntry& entry, const Json& config) {
  const bool is_implied =
      !entry.implied.empty() && same_value(Json::parse(entry.value), Json::parse(entry.implied));
  const auto is_kept = [&](const Place& place) {
    return !is_implied || has_value(config, place.pointer.parent_pointer());
  };
  std::vector<Place> places = places_of(entry, config);
  if (std::ranges::any_of(spellings_of(entry), is_kept))
    std::erase_if(places, std::not_fn(is_kept));
  for (const Place& other : spellings_of(entry)) {
    const auto is_beside = [&](const Place& place) {
      return place.pointer.parent_pointer() == other.pointer.parent_pointer();
    };
    if (is_kept(other) && std::ranges::none_of(places, is_beside)) places.push_back(other);
  }
  return places;
}

/// A config maps labels both ways.
void name_labels(Json& config, const std::vector<std::string>& names) {
  if (names.size() <= config["id2label"].size()) {
    for (size_t id = 0; id < names.size(); ++id) config["id2label"][std::to_string(id)] = names[id];
  }
  Json ids = Json::object();
  for (const auto& entry : config["id2label"].items()) {
    const std::optional<int64_t> id = parse_number<int64_t>(entry.key());
    if (id && entry.value().is_string()) ids[entry.value().get<std::string>()] = *id;
  }
  config["label2id"] = ids;
}

const std::string& meaning_of(const ConfigEntry& entry) {
  return is_left_out(entry) ? entry.implied : entry.value;
}

}  // namespace

void check_config(const std::string& path, const std::vector<ConfigEntry>& built) {
  const Json config = parse_json_object(read_small_file(path), path);
  std::vector<std::string> differences;
  for (const ConfigEntry& entry : built) {
    if (!entry.must_match) continue;
    const std::string& own = meaning_of(entry);
    for (const auto& [spelling, pointer] : places_of(entry, config)) {
      const Json stated = config.contains(pointer) ? config[pointer] : Json();
      if (stated.is_null() && entry.implied.empty()) continue;
      const Json value = stated.is_null() ? Json::parse(entry.implied) : stated;
      const auto is_stated = [&](const std::string& text) {
        return same_value(value, Json::parse(text));
      };
      if (is_stated(own) || std::ranges::any_of(entry.synonyms, is_stated)) continue;
      differences.push_back(fmt::format("{} is {}{} there and {} in this executable", spelling,
                                        value.dump(), stated.is_null() ? " by default" : "", own));
    }
  }
  if (!differences.empty()) {
    fail("{} describes another model: {}; rebuild with --config {}", path,
         fmt::join(differences, "; "), path);
  }
}

std::string config_text(const std::vector<ConfigEntry>& config,
                        const std::vector<std::string>& label_names) {
  Json object = Json::object();
  for (const ConfigEntry& entry : config) {
    for (const Place& place :
         is_left_out(entry) ? places_of(entry, object) : places_to_save(entry, object)) {
      if (is_left_out(entry) && !object.contains(place.pointer)) continue;
      object[place.pointer] = Json::parse(meaning_of(entry));
    }
  }
  if (object.contains("id2label") && object["id2label"].is_object())
    name_labels(object, label_names);
  return object.dump(2) + "\n";
}

std::string labels_text(const std::vector<std::string>& label_names) {
  Json ids = Json::object();
  for (size_t id = 0; id < label_names.size(); ++id) ids[label_names[id]] = id;
  return Json{{"label2id", ids}}.dump(2) + "\n";
}

Facts setting_facts(const Program& program) {
  Facts facts;
  for (const auto& [name, value] : program.settings) facts[kSettingPrefix + name] = value;
  return facts;
}

void check_settings(const std::string& path, const Facts& metadata, const Program& program) {
  std::vector<std::string> differences, remedies;
  for (const auto& [name, own] : program.settings) {
    const auto saved = metadata.find(kSettingPrefix + name);
    if (saved == metadata.end() || saved->second == own) continue;
    differences.push_back(
        fmt::format("{} is {} there and {} in this executable", name, saved->second, own));
    remedies.push_back(name + "=" + saved->second);
  }
  if (differences.empty()) return;
  fail(
      "{} holds the weights of another model: {}; rebuild with --set {}, or give a setting that "
      "may differ a training_key in the model",
      path, fmt::join(differences, "; "), fmt::join(remedies, ","));
}

}  // namespace meshc::runtime
