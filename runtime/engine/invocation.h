// One function on one device: its inputs are bound, it is started, and its outputs are read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/engine/device/device.h"
#include "runtime/engine/device/slice_copier.h"

namespace meshc::runtime {

class Invocation {
 public:
  /// Consecutive elements of one example of an input, and their place on the host.
  struct Piece {
    int input;
    Run run;
    void* values;
  };

  /// `function` is a position in `Program::functions`.
  Invocation(const Program& program, int function, int rank, Device& device);

  int rank() const { return rank_; }
  Device& device() const { return device_; }

  /// `fill` is given all the pieces that this device needs, by example, and sets their values. They
  /// then go to the device, behind any call that is still running.
  template <class Fill>
  void bind_inputs(const Fill& fill) {
    fill(std::span<const Piece>(pieces_));
    write_inputs();
  }

  /// Adds the device's coordinates to `scalars`. On a GPU it returns before the call has ended.
  void start(const StepScalars& scalars) { start(scalars, device_.collectives()); }
  /// With collectives that the caller has wrapped around the device's own.
  void start(StepScalars scalars, Collectives& collectives);

  /// Throws if the call has failed. Those below wait too.
  void wait();
  float read_scalar(const Output& output);
  /// Shows `take` this device's share of a prediction. The shares hold each element once.
  void read_prediction(const Output& output, const SliceCopier::Visit& take);
  /// Likewise all that this device has of it.
  void read_slice(const Output& output, const SliceCopier::Visit& take);

 private:
  Slice slice_of(const Output& prediction) const;
  void write_inputs();

  const Program& program_;
  int function_, rank_;
  Device& device_;
  std::vector<int> coordinates_;
  std::vector<std::vector<int32_t>> slices_;  ///< By input. Their padding stays zero.
  std::vector<Piece> pieces_;
  SliceCopier copier_;
};

}  // namespace meshc::runtime
