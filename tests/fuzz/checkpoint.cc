// A checkpoint.json is refused, or else writing it back changes nothing.
#include <nlohmann/json.hpp>

#include "runtime/base/files/json.h"
#include "runtime/client/checkpoints/manifest.h"
#include "tests/fuzz/input.h"

void meshc::fuzz::parse(std::string_view input) {
  using namespace runtime;
  std::string written;
  try {
    // No mutation would get past the checksum.
    const std::string text = text_with_checksum(parse_json_object(input, kManifestFile));
    written = manifest_text(parse_manifest(text, kManifestFile));
  } catch (const Error& error) {
    return expect(std::string_view(error.what()).find(kManifestFile) != std::string::npos);
  }
  expect(manifest_text(parse_manifest(written, kManifestFile)) == written);
}
