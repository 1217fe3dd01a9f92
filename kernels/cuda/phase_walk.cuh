// A GPU's walk over the positions and taps of a phase.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "kernels/cuda/grid.cuh"
#include "kernels/phases.h"

namespace meshc::kernels::cuda {

/// A GPU has no instruction that divides, so this multiplies by a reciprocal where that is exact.
class Divisor {
 public:
  explicit Divisor(int64_t value)
      : value_(std::max<int64_t>(value, 1)),
        shift_(kBits + static_cast<int>(std::bit_width(static_cast<uint64_t>(value_ - 1)))),
        reciprocal_(value_ >> kBits == 0 ? (((uint64_t{1} << shift_) - 1) / value_) + 1 : 0) {}

  /// As `take_index`.
  __device__ int64_t take(int64_t& number) const {
    const int64_t quotient = (number | value_) >> kBits == 0
                                 ? static_cast<int64_t>((number * reciprocal_) >> shift_)
                                 : number / value_;
    const int64_t rest = number - (quotient * value_);
    number = quotient;
    return rest;
  }

 private:
  static constexpr int kBits = 31;

  int64_t value_;
  int shift_;
  uint64_t reciprocal_;
};

class PhaseWalk {
 public:
  explicit PhaseWalk(const Phase& phase)
      : phase(phase),
        depth_(phase.depth.written.count),
        height_(phase.height.written.count),
        width_(phase.width.written.count),
        tap_height_(phase.height.taps.count),
        tap_width_(phase.width.taps.count) {}

  __device__ PhaseRow row(int64_t number) const {
    const int64_t x = width_.take(number), y = height_.take(number), z = depth_.take(number);
    return {number, {z, y, x}};
  }

  __device__ WindowIndex tap(int64_t number) const {
    const int64_t x = tap_width_.take(number), y = tap_height_.take(number);
    return {number, y, x};
  }

  Phase phase;

 private:
  Divisor depth_, height_, width_, tap_height_, tap_width_;
};

inline constexpr int kEntryThreads = 256;

/// A thread for each of `entries`.
inline Grid entry_grid(int64_t entries) {
  return {divide_up(entries, kEntryThreads), kEntryThreads};
}
__device__ inline int64_t entry_index() {
  return (int64_t{blockIdx.x} * kEntryThreads) + threadIdx.x;
}

/// Calls `launch(walk)` for each phase, until one fails.
template <class Launch>
[[nodiscard]] cudaError_t launch_phases(const WindowShape& windows, bool transposed,
                                        Launch launch) {
  cudaError_t status = cudaSuccess;
  for_each_phase(windows, transposed, [&](const Phase& phase) {
    if (status == cudaSuccess) status = launch(PhaseWalk(phase));
  });
  return status;
}

}  // namespace meshc::kernels::cuda
