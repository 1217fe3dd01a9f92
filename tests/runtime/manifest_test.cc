#include "runtime/checkpoints/manifest.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "runtime/checksums.h"

namespace meshc::runtime {
namespace {

Manifest parse_changed(const char* patch) {
  auto object = nlohmann::json::parse(manifest_text({.step = 3, .checksums = {{"weights", 7}}}));
  object.merge_patch(nlohmann::json::parse(patch));
  object.erase("checksum");
  object["checksum"] = to_hex(checksum(object.dump()));
  return parse_manifest(object.dump(), kManifestFile);
}

TEST(Manifest, WrongKeysAreDamageEvenUnderTheRightChecksum) {
  EXPECT_EQ(parse_changed(R"({"step": 4})").step, 4);
  for (const char* patch :
       {R"({"experiment": null})", R"({"step": 1e300})", R"({"loss_scale": 1e300})",
        R"({"model": 1})", R"({"files": {"weights": "z"}})", R"({"files": {"weights": null}})"}) {
    EXPECT_THROW(parse_changed(patch), Error) << patch;
  }
}

}  // namespace
}  // namespace meshc::runtime
