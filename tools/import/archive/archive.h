// The zip file that torch.export.save writes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct zip;

namespace meshc::importer {

/// Entries are named without the folder that holds them all. Faults throw runtime::Error.
class Archive {
 public:
  explicit Archive(std::string path);

  const std::string& path() const { return path_; }
  bool has(const std::string& name) const;
  int64_t size(const std::string& name) const;
  /// Of all entries, unpacked.
  int64_t total_size() const { return total_size_; }
  std::string read(const std::string& name, int64_t most_bytes = INT64_MAX) const;

  [[noreturn]] void fail_as_damaged(const std::string& cause) const;

 private:
  std::string path_, folder_;
  std::shared_ptr<zip> zip_;
  int64_t total_size_ = 0;
};

}  // namespace meshc::importer
