// What this machine offers a program.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace meshc::runtime::cpu {

/// Physical memory in bytes, or the tightest limit of this process's control groups if that is
/// less. `root` holds proc/ and sys/.
int64_t usable_memory(const std::filesystem::path& root = "/");

/// Those of `features`, in LLVM's names, that compiled loops might use and this CPU lacks.
std::vector<std::string> missing_cpu_features(const std::vector<std::string>& features);

}  // namespace meshc::runtime::cpu
