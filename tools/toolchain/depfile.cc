#include "tools/toolchain/depfile.h"

#include <filesystem>

namespace meshc {
namespace {

std::string escape(const std::string& path) {
  std::string word;
  for (const char letter : path) {
    if (letter == ' ' || letter == '#') word += '\\';
    if (letter == '$') word += '$';
    word += letter;
  }
  return word;
}

}  // namespace

std::string makeRule(const std::string& output, const std::vector<std::string>& inputs) {
  std::string rule = escape(output) + ":";
  for (const std::string& input : inputs)
    rule += " \\\n  " + escape(std::filesystem::absolute(input));
  return rule + "\n";
}

std::vector<std::string> prerequisitesOf(std::string_view rule) {
  std::vector<std::string> words(1);
  for (; !rule.empty(); rule.remove_prefix(1)) {
    if (rule.starts_with("\\ ") || rule.starts_with("\\#") || rule.starts_with("$$")) {
      rule.remove_prefix(1);
      words.back() += rule.front();
    } else if (rule.front() == ' ' || rule.front() == '\n' || rule.starts_with("\\\n")) {
      words.emplace_back();
    } else {
      words.back() += rule.front();
    }
  }
  words.erase(words.begin());
  std::erase(words, "");
  return words;
}

}  // namespace meshc
