// Checks a file of variables against its checksum. The processes read one part each.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/base/world.h"

namespace meshc::runtime {

/// All processes call this, and all throw unless the checksums of the elements add up to
/// `expected`.
void verify_variables(World& world, const std::string& path, uint64_t expected, int threads);

/// This process's term of that checksum. It talks to no other, so any thread may call it.
uint64_t checksum_of_own_part(World& world, const std::string& path, int threads);

}  // namespace meshc::runtime
