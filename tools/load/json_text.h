// Parses a JSON file that a user has written.
#pragma once

#include <nlohmann/json.hpp>

namespace meshc {

enum class JsonComments : uint8_t { refused, allowed };

/// Throws Failure with the code `code`, which also says what kind of file `path` is.
nlohmann::json parseJson(const std::string& text, const std::string& path, const char* code,
                         JsonComments comments = JsonComments::refused);

}  // namespace meshc
