#include "runtime/checkpoints/manifest.h"

#include <nlohmann/json.hpp>

#include "runtime/checksums.h"
#include "runtime/files/json.h"
#include "runtime/messages.h"

namespace meshc::runtime {
namespace {

using Json = nlohmann::json;

constexpr int kFormat = 1;

/// Of its compact text, with sorted keys.
std::string checksum_of(const Json& value) { return to_hex(checksum(value.dump())); }

}  // namespace

std::string manifest_text(const Manifest& manifest) {
  Json object{{"format", kFormat},
              {"step", manifest.step},
              {"data_position", manifest.data_position},
              {"loss_scale", manifest.loss_scale},
              {"loss_scale_streak", manifest.loss_scale_streak},
              {"model", manifest.model},
              {"experiment", manifest.experiment}};
  for (const auto& [file, sum] : manifest.checksums) object["files"][file] = to_hex(sum);
  const std::string own = checksum_of(object);
  object["checksum"] = own;
  return object.dump(2) + "\n";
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
  Manifest manifest{.step = object.at("step"),
                    .data_position = object.at("data_position"),
                    .loss_scale = object.at("loss_scale"),
                    .loss_scale_streak = object.at("loss_scale_streak"),
                    .model = object.at("model").get<Facts>(),
                    .experiment = object.at("experiment").get<Facts>()};
  for (const auto& [file, sum] : object.at("files").get<Facts>()) {
    manifest.checksums[file] = std::stoull(sum, nullptr, 16);
  }
  return manifest;
}

}  // namespace meshc::runtime
