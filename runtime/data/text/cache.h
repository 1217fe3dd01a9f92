// The user's private folder of converted data, whose entries are named by what they are made from.
#pragma once

#include <filesystem>
#include <string>

#include "runtime/base/files/descriptor.h"
#include "runtime/base/world.h"

namespace meshc::runtime {

/// Creates it if need be.
std::filesystem::path data_cache();

/// The sole right to do the work `name`, and an empty folder in the cache for it.
class CacheWork {
 public:
  /// Waits while another process does that work, and passes its progress on to `world`.
  CacheWork(const std::string& name, World& world);
  CacheWork(const CacheWork&) = delete;
  CacheWork& operator=(const CacheWork&) = delete;
  ~CacheWork();

  const std::filesystem::path& folder() const { return folder_; }
  /// To this job's ranks, and to the processes that wait.
  void report_progress() const;

 private:
  /// False on a file system without locks.
  bool wait_for_lock() const;

  World& world_;
  std::filesystem::path folder_;
  Descriptor lock_;
};

}  // namespace meshc::runtime
