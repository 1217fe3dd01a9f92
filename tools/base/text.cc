#include "tools/base/text.h"

#include <cmath>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace meshc {
namespace {

std::string shellWord(const std::string& word) {
  auto isPlain = [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_-+=:,./").contains(c); };
  if (!word.empty() && llvm::all_of(word, isPlain)) return word;
  return "'" + llvm::join(llvm::to_vector(llvm::split(word, '\'')), R"('\'')") + "'";
}

}  // namespace

std::string describeBytes(int64_t bytes) {
  if (bytes < 1024) return say("{0} B", bytes);
  static constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const unsigned power = llvm::Log2_64(bytes) / 10;
  return say("{0:F2} {1}", std::ldexp(bytes, -10 * static_cast<int>(power)), kUnits[power - 1]);
}

std::string describeSeconds(double seconds) {
  if (seconds >= 1 || seconds == 0) return say("{0:F2} s", seconds);
  return seconds >= 1e-3 ? say("{0:F2} ms", seconds * 1e3) : say("{0:F2} us", seconds * 1e6);
}

std::string printable(const std::string& text) {
  std::string result = llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  for (char& c : result) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') c = llvm::isSpace(c) ? ' ' : '?';
  }
  return result;
}

std::string shellWords(const std::vector<std::string>& words) {
  return printable(llvm::join(llvm::map_range(words, shellWord), " "));
}

}  // namespace meshc
