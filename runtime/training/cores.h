// How much of the machine this process may use.
#pragma once

#include <string>

namespace meshc::runtime {

/// The cores in its affinity mask, or fewer under a container's CPU quota.
int usable_cores();

/// The calling thread's affinity mask, as in "0-3,8".
std::string allowed_cores();

}  // namespace meshc::runtime
