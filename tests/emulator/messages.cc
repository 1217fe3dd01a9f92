#include "tests/emulator/messages.h"

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/emulator/machine.h"

namespace meshc::emulator {
namespace {

std::string path_of(const std::string& tag, int from, int to) {
  static const std::string kPrefix = std::filesystem::temp_directory_path() / "meshc-emulator-";
  return kPrefix + tag + '-' + std::to_string(from) + '-' + std::to_string(to);
}

}  // namespace

void send_message(const std::string& tag, int from, int to, std::string_view text) {
  const std::string path = path_of(tag, from, to), draft = path + ".draft";
  std::ofstream file(draft, std::ios::binary);
  file << text;
  file.close();
  require(file.good() && std::rename(draft.c_str(), path.c_str()) == 0,
          "cannot write a temporary file");
}

std::optional<std::string> receive_message(const std::string& tag, int from, int to) {
  const std::string path = path_of(tag, from, to);
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream text;
  text << file.rdbuf();
  std::remove(path.c_str());
  return std::move(text).str();
}

}  // namespace meshc::emulator
