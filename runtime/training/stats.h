// The file of --stats.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/collectives/counting.h"
#include "runtime/mesh.h"

namespace meshc::runtime {

std::string stats_text(const Mesh& mesh, int64_t arena_bytes,
                       const std::vector<CollectiveCount>& collectives);

}  // namespace meshc::runtime
