// All use of Gloo.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "runtime/base/world.h"
#include "runtime/collectives/link.h"

namespace meshc::runtime {

bool has_gloo();
std::string gloo_version();

/// Connects over TCP, from this host's `address`, to each of `peers`, which must name this rank in
/// turn. All processes call it, and only if `has_gloo`.
std::unique_ptr<Link> gloo_link(World& world, const std::string& address,
                                const std::set<int>& peers);

}  // namespace meshc::runtime
