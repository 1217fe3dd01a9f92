// A clone made without Git LFS holds a few lines of text in place of each large file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace meshc::runtime {

inline bool is_lfs_pointer(std::string_view contents) {
  constexpr size_t kMostPointerBytes = 1024;
  return contents.size() < kMostPointerBytes && contents.starts_with("version https://git-lfs");
}

inline std::string describe_lfs_pointer(const std::string& path) {
  return path + " is a Git LFS pointer; fetch the file itself with `git lfs pull`";
}

}  // namespace meshc::runtime
