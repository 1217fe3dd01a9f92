// meshc's own folders, and the files that it reads and writes. All functions throw Failure.
#pragma once

#include <filesystem>
#include <string>

namespace meshc {

/// Holds libmeshc, and the libraries that it links into executables.
std::filesystem::path libraryFolder();
/// Holds the runtime's and the built-ins' sources.
std::filesystem::path sharedFolder();

/// A new folder in `parent`, removed with all that it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string operator/(const char* name) const { return path / name; }

 private:
  std::filesystem::path path;
};

void writeFile(const std::string& path, std::string_view contents);

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
/// The text of a config or manifest, without a byte-order mark.
std::string readTextFile(const std::string& path, const std::string& code);
inline constexpr int kMaxNesting = 64;

}  // namespace meshc
