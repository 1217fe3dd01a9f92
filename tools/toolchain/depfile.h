#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace meshc {

/// A rule in the syntax that Make, Ninja and CMake read. The inputs' paths become absolute.
std::string makeRule(const std::string& output, const std::vector<std::string>& inputs);
/// The inputs of the one rule in `rule`.
std::vector<std::string> prerequisitesOf(std::string_view rule);

}  // namespace meshc
