#include "runtime/base/files/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "runtime/base/checksums.h"
#include "runtime/base/files/mapped_file.h"

namespace meshc::runtime {
namespace {

// Checkpoints record fingerprints, so these are part of their format.
constexpr size_t kBlockBytes = 256 << 10;
constexpr size_t kSampledBytes = 128 << 20;

}  // namespace

std::string fingerprint_of(const std::vector<std::string>& paths, World& world) {
  size_t total = 0;
  for (const std::string& path : paths) total += std::filesystem::file_size(path);
  const size_t stride = (std::max<size_t>(total, 1) + kSampledBytes - 1) / kSampledBytes;
  uint64_t sum = 0;
  for (const std::string& path : paths) {
    const MappedFile file(path);
    const std::string_view bytes = file.bytes();
    for (size_t begin = 0; begin < bytes.size(); begin += stride * kBlockBytes) {
      sum = checksum(bytes.substr(begin, kBlockBytes), sum);
      world.report_progress();
    }
    const size_t last_block = bytes.size() - std::min(bytes.size(), kBlockBytes);
    sum = checksum(bytes.substr(last_block), sum + bytes.size());
  }
  return fmt::format("{} file{} of {} bytes with checksum {}", paths.size(),
                     paths.size() == 1 ? "" : "s", total, to_hex(sum));
}

}  // namespace meshc::runtime
