#include "runtime/weights/config.h"

#include <nlohmann/json.hpp>

#include "runtime/files/json.h"
#include "runtime/files/mapped_file.h"
#include "runtime/messages.h"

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

/// Those of the entry's spellings that `config` has, or else the first.
std::vector<Place> places_of(const ConfigEntry& entry, const Json& config) {
  std::vector<Place> places;
  for (const ConfigEntry::Path& path : entry.paths) {
    Place& place = places.emplace_back();
    place.spelling = fmt::format("{}", fmt::join(path, "."));
    for (const std::string& name : path) place.pointer /= name;
  }
  const Place first = places.front();
  std::erase_if(places, [&](const Place& place) {
    return !config.contains(place.pointer) || config[place.pointer].is_null();
  });
  return places.empty() ? std::vector{first} : places;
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
      if (same_value(value, Json::parse(own))) continue;
      differences.push_back(fmt::format("{} is {}{} there and {} in this executable", spelling,
                                        value.dump(), stated.is_null() ? " by default" : "", own));
    }
  }
  if (!differences.empty()) {
    fail("{} describes another model: {}; rebuild with --config {}", path,
         fmt::join(differences, "; "), path);
  }
}

std::string config_text(const std::vector<ConfigEntry>& config) {
  Json object = Json::object();
  for (const ConfigEntry& entry : config) {
    for (const Place& place : places_of(entry, object)) {
      if (is_left_out(entry) && !object.contains(place.pointer)) continue;
      object[place.pointer] = Json::parse(meaning_of(entry));
    }
  }
  return object.dump(2) + "\n";
}

}  // namespace meshc::runtime
