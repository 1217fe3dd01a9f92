#include "tools/driver/depfile.h"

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

}  // namespace meshc
