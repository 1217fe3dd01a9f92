#include "runtime/base/checksums.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace meshc::runtime {

uint64_t checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

[[gnu::flatten]] uint64_t checksum_of_elements(std::string_view name, int64_t first, int64_t count,
                                               const void* values) {
  const uint64_t seed = checksum(name) + first;
  const auto* bytes = static_cast<const char*>(values);
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    sum += XXH3_64bits_withSeed(bytes + i * sizeof(float), sizeof(float), seed + i);
  }
  return sum;
}

std::string to_hex(uint64_t sum) { return fmt::format("{:016x}", sum); }

}  // namespace meshc::runtime
