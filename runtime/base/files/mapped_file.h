// A whole file, mapped for reading.
#pragma once

#include <string>
#include <string_view>

namespace meshc::runtime {

class MappedFile {
 public:
  /// Throws if the file cannot be read, or is a Git LFS pointer.
  explicit MappedFile(std::string path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string path_;
  std::string_view bytes_;
};

/// The text of a config or a manifest. Throws an `Error` above 16 MiB.
std::string read_small_file(const std::string& path);

}  // namespace meshc::runtime
