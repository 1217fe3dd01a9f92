// xxHash's XXH3, in the two forms in which files record it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace meshc::runtime {

uint64_t checksum(std::string_view bytes, uint64_t seed = 0);

/// Of elements [first, first + count) of the f32 tensor `name`. However a tensor is cut up, the
/// checksums of its pieces have the same sum.
uint64_t checksum_of_elements(std::string_view name, int64_t first, int64_t count,
                              const void* values);

std::string to_hex(uint64_t sum);

}  // namespace meshc::runtime
