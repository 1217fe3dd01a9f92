// Tells files apart by their contents, wherever they lie.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/world.h"

namespace meshc::runtime {

/// Such as "2 files of 1234 bytes with checksum 0123456789abcdef". Past 128 MiB in all, the
/// checksum covers each file's size, its two ends, and evenly spaced blocks that add up to about
/// that much.
std::string fingerprint_of(const std::vector<std::string>& paths, World& world);

}  // namespace meshc::runtime
