// How much of the machine this process may use. `root` holds proc/ and sys/.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace meshc::runtime {

/// The cores in its affinity mask, or fewer under the CPU quota of one of its control groups.
int usable_cores(const std::filesystem::path& root = "/");

/// Physical memory in bytes, or the tightest limit of its control groups if that is less.
int64_t usable_memory(const std::filesystem::path& root = "/");

/// The calling thread's affinity mask, as in "0-3,8".
std::string allowed_cores();

}  // namespace meshc::runtime
