// A file, pipe or standard stream that a reader follows while it grows.
#pragma once

#include <string>
#include <string_view>

#include "runtime/files/descriptor.h"

namespace meshc::runtime {

class LogFile {
 public:
  /// Empties an existing file.
  explicit LogFile(std::string path);

  /// Throws unless such a file can be opened. Changes nothing.
  static void prove_writable(const std::string& path);

  /// Nothing is buffered.
  void append(std::string_view text) const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace meshc::runtime
