// A file, pipe or standard stream that a reader follows while it grows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/files/descriptor.h"

namespace meshc::runtime {

class LogFile {
 public:
  /// Cuts an existing file down to its first `kept_bytes`. A link is replaced by a copy of those.
  explicit LogFile(std::string path, int64_t kept_bytes = 0);

  /// Throws unless such a file can be opened. Changes nothing.
  static void prove_writable(const std::string& path);

  /// Nothing is buffered.
  void append(std::string_view text) const;
  /// Brings a file's contents to disk.
  void sync() const;

 private:
  std::string path_;
  Descriptor file_;
  bool is_stream_;
};

}  // namespace meshc::runtime
