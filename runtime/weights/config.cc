#include "runtime/weights/config.h"

#include <cstddef>
#include <nlohmann/json.hpp>

#include "runtime/files/json.h"
#include "runtime/files/mapped_file.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostConfigBytes = 16 << 20;

bool same_value(const Json& a, const Json& b) {
  // The program computes in f32, so digits past that precision change nothing.
  if (a.is_number_float() && b.is_number_float()) return a.get<float>() == b.get<float>();
  return a == b;
}

}  // namespace

void check_config(const std::string& path, const std::vector<ConfigEntry>& built) {
  const MappedFile file(path);
  if (file.bytes().size() > kMostConfigBytes) fail("{} is over the limit of 16 MiB", path);
  Json config = parse_json_object(file.bytes(), path);
  std::vector<std::string> differences;
  for (const ConfigEntry& entry : built) {
    const Json& stated = config[entry.key];
    if (!entry.must_match || (stated.is_null() && entry.implied.empty())) continue;
    const Json value = stated.is_null() ? Json::parse(entry.implied) : stated;
    const std::string& own = is_left_out(entry) ? entry.implied : entry.value;
    if (same_value(value, Json::parse(own))) continue;
    differences.push_back(fmt::format("{} is {}{} there and {} in this executable", entry.key,
                                      value.dump(), stated.is_null() ? " by default" : "", own));
  }
  if (!differences.empty()) {
    fail("{} describes another model: {}; rebuild with --config {}", path,
         fmt::join(differences, "; "), path);
  }
}

std::string config_text(const std::vector<ConfigEntry>& config) {
  Json object = Json::object();
  for (const ConfigEntry& entry : config) {
    if (!is_left_out(entry)) object[entry.key] = Json::parse(entry.value);
  }
  return object.dump(2) + "\n";
}

}  // namespace meshc::runtime
