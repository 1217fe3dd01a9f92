// JSON from files that nobody has vouched for.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace meshc::runtime {

/// Throws an `Error` about `subject` unless the text is one object, at most 64 levels deep.
nlohmann::json parse_json_object(std::string_view text, const std::string& subject);

}  // namespace meshc::runtime
