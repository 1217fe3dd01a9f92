// Has all devices of all processes write one file of variables.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/engine/device/device_threads.h"

namespace meshc::runtime {

struct StagedVariables {
  std::unique_ptr<AtomicFile> file;  ///< Whole and on disk, for process 0 to publish.
  uint64_t checksum;
};

/// All processes call this, and all throw if one fails.
StagedVariables stage_variables(const Program& program, Contents contents, const std::string& path,
                                DeviceThreads& devices, World& world);

}  // namespace meshc::runtime
