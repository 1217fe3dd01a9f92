// A file that takes its name, whole, when it is published, and otherwise leaves no trace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/files/descriptor.h"

namespace meshc::runtime {

class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();

  /// Throws unless such a file can be made. Changes nothing.
  static void prove_writable(const std::string& path) { const AtomicFile trial(path); }

  /// Several threads may write at once.
  void write_at(int64_t position, std::string_view bytes) const;
  /// Brings the contents to disk. Whatever can run out of space has failed by the end of this.
  void sync() const;
  /// Replaces the file at the path. Call `sync` first.
  void publish();

 private:
  std::string path_;
  std::string destination_;
  std::string temporary_;  ///< Empty once published.
  Descriptor file_;
};

}  // namespace meshc::runtime
