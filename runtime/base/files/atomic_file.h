// A file that takes its name, whole, when it is published, and otherwise leaves no trace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/base/files/descriptor.h"

namespace meshc::runtime {

class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  /// Opens the file that another process has staged, and will publish or remove.
  AtomicFile(std::string path, const std::string& temporary_name);
  ~AtomicFile();

  /// Throws unless such a file can be made. Changes nothing.
  static void prove_writable(const std::string& path) { const AtomicFile trial(path); }

  /// Where the file lies until it is published, and the last part of that path.
  const std::string& temporary() const { return temporary_; }
  std::string temporary_name() const;

  void resize(int64_t bytes) const;
  /// Several threads may write at once.
  void write_at(int64_t position, std::string_view bytes) const;
  /// Brings the contents to disk. Whatever can run out of space has failed by the end of this.
  void sync() const;
  /// The same for a file of that size of which much may be unwritten, with reports on the way.
  void sync_in_parts(int64_t bytes) const;
  /// Replaces the file or link at the path. Call `sync` first.
  void publish();

 private:
  std::string path_;
  std::string destination_;
  std::string temporary_;
  bool owns_temporary_;
  Descriptor file_;
};

}  // namespace meshc::runtime
