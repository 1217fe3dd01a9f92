// A save makes many calls that each wait for the disk. Peers hear of every one, so that --timeout
// limits the slowest call rather than their sum.
#pragma once

#include "runtime/base/world.h"

namespace meshc::runtime {

class DiskProgress {
 public:
  /// While this lives, the calling thread's reports go to `world`.
  explicit DiskProgress(World& world) { listener() = &world; }
  DiskProgress(const DiskProgress&) = delete;
  DiskProgress& operator=(const DiskProgress&) = delete;
  ~DiskProgress() { listener() = nullptr; }

  /// Follows each sync, rename, removal and change of size.
  static void report() {
    if (listener() != nullptr) listener()->report_progress();
  }

 private:
  static World*& listener() {
    thread_local World* world = nullptr;
    return world;
  }
};

}  // namespace meshc::runtime
