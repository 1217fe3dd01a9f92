// The folder of --checkpoint-dir, which only process 0 changes. A checkpoint is a folder within it,
// which gets and loses the name step-N by a rename, and so is whole whenever it has that name.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/files/descriptor.h"

namespace meshc::runtime {

std::string checkpoint_name(int64_t step);

/// Of the folder's published checkpoints, newest first.
std::vector<int64_t> checkpoint_steps(const std::string& folder);

/// Whether writing to `path` would change one of the checkpoints in `folder`, or its lock.
bool belongs_to_checkpoints(const std::string& path, const std::string& folder);

/// Whether the folder is a published checkpoint, of any job.
bool is_checkpoint(const std::string& folder);

class CheckpointFolder {
 public:
  /// Makes the folder, locks it until the process ends or this is destroyed, and removes what
  /// killed jobs left unfinished. Throws if a live job holds it.
  explicit CheckpointFolder(std::string path);
  /// Removes what is unfinished.
  ~CheckpointFolder();

  /// Makes a hidden folder, and returns its name.
  std::string begin() const;
  /// Makes that folder, whose files are on disk, the checkpoint of `step`.
  void publish(const std::string& name, int64_t step) const;
  /// Renames a damaged checkpoint, which from then on is neither tried, replaced nor pruned.
  void set_aside(int64_t step) const;
  /// Removes all but the newest.
  void prune(int64_t kept) const;

 private:
  void lock() const;
  void rename(const std::string& from, const std::string& to) const;
  void remove_unfinished() const;

  std::string path_;
  Descriptor lock_;
};

}  // namespace meshc::runtime
