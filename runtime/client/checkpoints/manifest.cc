#include "runtime/client/checkpoints/manifest.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/base/checksums.h"
#include "runtime/base/files/json.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;

constexpr int kFormat = 1;
/// A job goes on counting from here without overflow.
constexpr uint64_t kLargestCount = uint64_t{1} << 62;

/// Of its compact text, with sorted keys.
std::string checksum_of(const Json& value) { return to_hex(checksum(value.dump())); }

Manifest read_keys(const Json& object, const std::string& path) {
  const auto count = [&](const char* key) -> int64_t {
    const Json& value = object.at(key);
    if (!value.is_number_unsigned() || value.get<uint64_t>() > kLargestCount) {
      fail("{} is damaged: {} is not a count", path, key);
    }
    return value.get<int64_t>();
  };
  Manifest manifest{
      .step = count("step"),
      .data_position = count("data_position"),
      .unstratified_until =
          count(object.contains("unstratified_until") ? "unstratified_until" : "data_position"),
      .loss_scale = object.at("loss_scale"),
      .loss_scale_streak = count("loss_scale_streak"),
      .model = object.at("model").get<Facts>(),
      .experiment = object.at("experiment").get<Facts>(),
      .base = object.value("base", Facts())};
  if (!std::isfinite(manifest.loss_scale)) fail("{} is damaged: loss_scale is too large", path);
  for (const auto& [file, sum] : object.at("files").get<Facts>()) {
    manifest.checksums[file] = std::stoull(sum, nullptr, 16);
  }
  if (manifest.checksums.empty()) fail("{} is damaged: it lists no files", path);
  return manifest;
}

}  // namespace

std::string text_with_checksum(Json object) {
  object.erase("checksum");
  const std::string own = checksum_of(object);
  object["checksum"] = own;
  return object.dump(2) + "\n";
}

std::string manifest_text(const Manifest& manifest) {
  Json object{{"format", kFormat},
              {"step", manifest.step},
              {"data_position", manifest.data_position},
              {"unstratified_until", manifest.unstratified_until},
              {"loss_scale", manifest.loss_scale},
              {"loss_scale_streak", manifest.loss_scale_streak},
              {"model", manifest.model},
              {"experiment", manifest.experiment}};
  if (!manifest.base.empty()) object["base"] = manifest.base;
  for (const auto& [file, sum] : manifest.checksums) object["files"][file] = to_hex(sum);
  return text_with_checksum(std::move(object));
}

Manifest parse_manifest(std::string_view text, const std::string& path) {
  Json object = parse_json_object(text, path);
  const Json format = object["format"], stated = object["checksum"];
  object.erase("checksum");
  const bool is_whole = stated == checksum_of(object);
  if (format.is_number() && format != kFormat) {
    // Another format may well have another kind of checksum.
    throw Refusal(fmt::format(
        "{} has checkpoint format {}, and this executable reads format {}; rebuild with a newer "
        "meshc{}",
        path, format.dump(), kFormat,
        is_whole ? "" : ", or it is damaged; move its folder away to use the one before"));
  }
  if (!is_whole) fail("{} does not match its checksum", path);
  try {
    return read_keys(object, path);
  } catch (const Json::exception& error) {
    fail("{} is damaged: {}", path, error.what());
  } catch (const std::logic_error&) {
    fail("{} is damaged: a file's checksum is not a hexadecimal number", path);
  }
}

}  // namespace meshc::runtime
