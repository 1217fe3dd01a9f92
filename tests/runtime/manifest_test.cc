#include "runtime/client/checkpoints/manifest.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace meshc::runtime {
namespace {

Manifest parse_changed(const char* patch) {
  auto object = nlohmann::json::parse(manifest_text({.step = 3, .checksums = {{"weights", 7}}}));
  object.merge_patch(nlohmann::json::parse(patch));
  return parse_manifest(text_with_checksum(object), kManifestFile);
}

TEST(Manifest, WrongKeysAreDamageEvenUnderTheRightChecksum) {
  EXPECT_EQ(parse_changed(R"({"step": 4})").step, 4);
  for (const char* patch :
       {R"({"experiment": null})", R"({"step": 1e300})", R"({"loss_scale": 1e300})",
        R"({"data_position": -1})", R"({"data_position": 9223372036854775807})", R"({"model": 1})",
        R"({"files": {"weights": "z"}})", R"({"files": {"weights": null}})"}) {
    EXPECT_THROW(parse_changed(patch), Error) << patch;
  }
}

}  // namespace
}  // namespace meshc::runtime
