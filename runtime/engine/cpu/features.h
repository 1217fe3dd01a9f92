// Whether this CPU can run what was compiled for another.
#pragma once

#include <string>
#include <vector>

namespace meshc::runtime::cpu {

/// Those of `features`, in LLVM's names, that compiled loops might use and this CPU lacks.
std::vector<std::string> missing_cpu_features(const std::vector<std::string>& features);

}  // namespace meshc::runtime::cpu
