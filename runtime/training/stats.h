// The file of --stats.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/mesh.h"
#include "runtime/collectives/counting.h"

namespace meshc::runtime {

/// One step of one device.
struct DeviceStats {
  int device;
  /// The second is 0 for a CPU.
  int64_t arena_bytes, gpu_bytes;
  std::vector<CollectiveCount> collectives;

  int64_t bytes_exchanged() const;
};

std::string stats_text(const Mesh& mesh, const DeviceStats& stats);

}  // namespace meshc::runtime
