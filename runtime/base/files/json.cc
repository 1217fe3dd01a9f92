#include "runtime/base/files/json.h"

#include <cstddef>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"

namespace meshc::runtime {
namespace {

/// Copying, comparing and printing a value all recurse.
constexpr int kMostLevels = 64;

// The parser's callback knows the depth too, but makes it quadratic in the size of an object.
bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMostLevels; ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++i;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return depth > kMostLevels;
}

/// Without the library's code before it, or the raw input after it.
std::string reason(const nlohmann::json::exception& error) {
  std::string_view text = error.what();
  text.remove_prefix(text.find(' ') + 1);
  return std::string(text.substr(0, text.find("; last read")));
}

}  // namespace

nlohmann::json parse_json_object(std::string_view text, const std::string& subject) {
  if (is_too_deep(text)) {
    throw Error(subject + " is nested deeper than the limit of " + std::to_string(kMostLevels) +
                " levels");
  }
  try {
    nlohmann::json value = nlohmann::json::parse(text);
    if (!value.is_object()) throw Error(subject + " is not a JSON object");
    return value;
  } catch (const nlohmann::json::exception& error) {
    throw Error(subject + " is not valid JSON in UTF-8: " + reason(error));
  }
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace meshc::runtime
