// Takes steps on this process's devices: feeds them, scales the loss, and reads the results.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/client/feeder.h"
#include "runtime/engine/device/device_threads.h"
#include "runtime/training/loss_scale.h"
#include "runtime/training/options.h"
#include "runtime/training/stats.h"

namespace meshc::runtime {

struct StepResult {
  int64_t step;
  double learning_rate;
  float loss, grad_norm, loss_scale;
  double seconds;
};

class Stepper {
 public:
  /// `data` is null if no step needs any.
  Stepper(const Program& program, const Options& options, const Dataset* data,
          DeviceThreads& devices, const World& world);

  /// Takes the step again, with `scale` halved, while its gradient overflows. Throws if the loss or
  /// the gradient is not finite for another reason.
  StepResult take(int64_t step, LossScale& scale);

  /// For --stats: the first step taken, on the device of this process that exchanged the most.
  std::string stats() const;

 private:
  struct Lane {
    std::vector<int> coordinates;
    std::unique_ptr<Feeder> feeder;
    int64_t fed_step = 0;
    std::optional<DeviceStats> stats;
  };

  void attempt(StepResult& result, int rank, Device& device);
  void feed(Lane& lane, int64_t step) const;
  void prefetch(Lane& lane, int64_t step) const;
  StepScalars scalars_for(const StepResult& result, const Lane& lane) const;
  DeviceStats step_and_count(int rank, Device& device) const;

  const Program& program_;
  const Options& options_;
  DeviceThreads& devices_;
  bool has_peers_;
  std::vector<Lane> lanes_;  ///< One for each of `devices_`.
};

}  // namespace meshc::runtime
