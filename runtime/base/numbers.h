// Numbers that a user or a launcher has written.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <system_error>

namespace meshc::runtime {

/// Nothing unless all of `text` is a decimal number that fits the type. It may be NaN or infinite.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace meshc::runtime
