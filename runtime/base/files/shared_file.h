// An `AtomicFile` that all processes write, each its own bytes, on a file system that they share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/world.h"

namespace meshc::runtime {

/// All processes call this. The file has its full size and starts with `head`. Process 0 publishes
/// it, once every process has synced.
std::unique_ptr<AtomicFile> stage_together(World& world, const std::string& path, int64_t bytes = 0,
                                           std::string_view head = {});

}  // namespace meshc::runtime
