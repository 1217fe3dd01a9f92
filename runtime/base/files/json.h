// Reads JSON from files that nobody has vouched for, and writes its scalars.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <concepts>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace meshc::runtime {

/// Throws an `Error` about `subject` unless the text is one object, at most 64 levels deep.
nlohmann::json parse_json_object(std::string_view text, const std::string& subject);

std::string json_string(const std::string& text);

/// The fewest digits that read back as `value`; null if it is not finite.
std::string json_number(std::floating_point auto value) {
  return std::isfinite(value) ? fmt::to_string(value) : "null";
}

}  // namespace meshc::runtime
