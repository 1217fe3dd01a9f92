// Collectives between processes, which advance in the order of their calls while the device
// computes.
#pragma once

#include <memory>
#include <vector>

#include "runtime/collectives/exchanger.h"

namespace meshc::runtime {

/// `groups` are those of `program`. The result tells `world` what it waits in.
std::unique_ptr<Collectives> overlapped_collectives(World& world, const Program& program,
                                                    std::vector<LinkedGroup> groups);

}  // namespace meshc::runtime
