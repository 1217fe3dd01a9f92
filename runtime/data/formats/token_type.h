// Integers as a mapped file holds them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace meshc::runtime {

/// The offset need not be aligned.
template <class T>
T load(std::string_view bytes, int64_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

struct TokenType {
  int64_t bytes;
  void (*read)(std::string_view tokens, int64_t first, int64_t count, int64_t* out);
};

template <class T>
inline constexpr TokenType kTokenType{
    sizeof(T), [](std::string_view tokens, int64_t first, int64_t count, int64_t* out) {
      for (int64_t i = 0; i < count; ++i) {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant.
        out[i] = static_cast<int64_t>(load<T>(tokens, (first + i) * int64_t{sizeof(T)}));
      }
    }};

/// By NumPy's name, such as "uint16". Null for any other.
const TokenType* token_type_named(std::string_view name);

}  // namespace meshc::runtime
