#pragma once

#include <string>
#include <vector>

namespace meshc {

/// A rule in the syntax that Make, Ninja and CMake read. The inputs' paths become absolute.
std::string makeRule(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace meshc
