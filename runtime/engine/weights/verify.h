// Checks a file of variables against its checksum. The processes read one part each.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/base/world.h"

namespace meshc::runtime {

/// All processes call this, and all throw unless the checksums of the elements add up to
/// `expected`.
void verify_variables(World& world, const std::string& path, uint64_t expected, int threads);

}  // namespace meshc::runtime
