// Puts values into words.
#pragma once

#include <string>
#include <vector>

#include "llvm/Support/FormatVariadic.h"

namespace meshc {

template <class... Arguments>
std::string say(const char* format, Arguments&&... arguments) {
  return llvm::formatv(format, std::forward<Arguments>(arguments)...).str();
}

/// As in "1.50 GiB".
std::string describeBytes(int64_t bytes);
/// As in "12.30 ms".
std::string describeSeconds(double seconds);

/// Valid UTF-8, with a space or a question mark for each control character.
std::string printable(const std::string& text);
/// As a shell would read them back.
std::string shellWords(const std::vector<std::string>& words);

}  // namespace meshc
