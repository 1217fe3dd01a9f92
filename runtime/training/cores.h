// How much of the machine this process may use.
#pragma once

namespace meshc::runtime {

/// The cores in its affinity mask, or fewer under a container's CPU quota.
int usable_cores();

}  // namespace meshc::runtime
