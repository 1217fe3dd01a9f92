// The shapes of convolutions and pools, and how the kernels of both targets walk their windows.
#pragma once

#include <cstdint>

#include "kernels/shapes.h"

namespace meshc::kernels {

inline constexpr int kWindowRank = 3;

/// In each of `batch` images and along each axis, tap t ties the output's position o to the input's
/// position o * stride + t * dilation - padding, if the input has that.
struct WindowShape {
  int64_t batch;
  int64_t inputs[kWindowRank], outputs[kWindowRank], taps[kWindowRank];
  int64_t stride[kWindowRank], dilation[kWindowRank], padding[kWindowRank];
};

/// From dense [positions][groups][read] to [positions][groups][written], by a filter of
/// [taps][read][groups][written]. It goes from the input to the output, or back if `transposed`.
/// A filter's gradient takes the input and the output instead, and is in f32.
struct Convolution {
  WindowShape windows;
  bool transposed;
  int64_t groups, read, written;
  /// The second is the same or f32.
  Precision operands, result;
  /// On a CPU: at least two filters, and the patches and results of 64 positions.
  int64_t workspace_floats;
};

/// On dense [positions][channels]. Taps count in row-major order.
struct Pool {
  WindowShape windows;
  int64_t channels;
};

}  // namespace meshc::kernels
