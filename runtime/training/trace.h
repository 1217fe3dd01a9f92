// --trace: a timeline of all ranks in Chrome's trace format, and a summary of where the time went.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/files/atomic_file.h"
#include "runtime/engine/device/device_threads.h"

namespace meshc::runtime {

/// All processes make every call.
class Trace {
 public:
  Trace(const Program& program, DeviceThreads& devices, World& world);

  /// After each step. The timeline takes whole steps until it is full, and the summary takes all.
  void collect(int64_t step);

  /// Each process writes its devices' events. These two need a collected step.
  std::unique_ptr<AtomicFile> stage(const std::string& path) const;
  std::string summary() const;
  bool is_empty() const { return collected_steps_ == 0; }

 private:
  struct Step {
    int64_t number;
    std::vector<Interval> intervals;
  };
  struct Lane {
    std::vector<Step> steps;
    int64_t room;  ///< For this many more intervals.
    int64_t compute_nanoseconds = 0, wait_nanoseconds = 0;
  };

  int64_t earliest_time() const;
  std::string events_of(int rank, int64_t origin) const;

  const Program& program_;
  DeviceThreads& devices_;
  World& world_;
  std::vector<Lane> lanes_;  ///< One for each of `devices_`.
  int64_t collected_steps_ = 0, last_step_ = 0;
};

}  // namespace meshc::runtime
