// Takes steps on this process's devices: feeds them, scales the loss, and reads the results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"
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

/// A step's loss or gradient is not finite. All processes throw it at once.
struct Divergence : Error {
  using Error::Error;
};

class Stepper {
 public:
  /// `data` is null if no step needs any.
  Stepper(Engine& engine, const Options& options, const Dataset* data);

  /// Takes the step again, with `scale` halved, while its gradient overflows. Throws if the loss or
  /// the gradient is not finite for another reason.
  StepResult take(int64_t step, LossScale& scale);

  /// For --stats: the first step taken, on the device of this process that exchanged the most.
  std::string stats() const;

 private:
  struct Lane {
    int64_t fed_step = 0;
    std::optional<DeviceStats> stats;
  };

  void attempt(StepResult& result, Invocation& call);
  void bind_batch(Invocation& call, int64_t step) const;
  void prefetch(Lane& lane, Invocation& call, int64_t step) const;
  StepScalars scalars_for(const StepResult& result) const;
  DeviceStats start_and_count(Invocation& call, const StepScalars& scalars) const;

  Engine& engine_;
  const Program& program_;
  const Options& options_;
  const Dataset* data_;
  const Output &loss_, &grad_norm_;
  std::vector<Lane> lanes_;  ///< One for each device.
};

}  // namespace meshc::runtime
