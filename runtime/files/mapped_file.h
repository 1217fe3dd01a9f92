// A whole file, mapped for reading.
#pragma once

#include <string>
#include <string_view>

namespace meshc::runtime {

class MappedFile {
 public:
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

}  // namespace meshc::runtime
