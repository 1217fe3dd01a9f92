// Files of variables, which all processes write together. All of them make every call.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/base/tensors/stored.h"
#include "runtime/engine/device/device_threads.h"

namespace meshc::runtime {

struct StagedVariables {
  std::string path;
  std::unique_ptr<AtomicFile> file;
  int64_t bytes = 0;
  uint64_t checksum = 0;
};

/// Copies the devices' values into the file. The system's cache may still hold all of them.
StagedVariables stage_variables(const Program& program, Contents contents, const std::string& path,
                                DeviceThreads& devices, World& world);

/// Brings staged files to disk, and makes sure of them, on another thread.
class Flush {
 public:
  /// Process 0 then calls `conclude`, if there is one, on such a thread. The files must outlive
  /// this.
  Flush(const std::vector<StagedVariables>& files, World& world,
        std::function<void()> conclude = {});

  /// Starts the next phase if all processes have ended theirs. True once there is none.
  bool advance();
  void finish();

 private:
  enum class Phase : uint8_t { syncing, reading_back, concluding, done };

  void start(Phase phase, std::function<void()> work);
  void await_phase();
  void check_sums();

  const std::vector<StagedVariables>& files_;
  World& world_;
  std::function<void()> conclude_;
  std::vector<uint64_t> own_sums_;
  Phase phase_ = Phase::done;
  std::future<void> work_;  ///< Last, since destroying it waits for the thread.
};

}  // namespace meshc::runtime
