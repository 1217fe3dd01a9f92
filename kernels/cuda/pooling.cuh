// Max pools. A thread has one channel of one position that is written.
#pragma once

#include <cmath>

#include "kernels/cuda/phase_walk.cuh"

namespace meshc::kernels::cuda {

template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    max_pool_kernel(PhaseWalk walk, int64_t channels, const float* input, float* output,
                    int32_t* taps) {
  int64_t number = entry_index();
  const int64_t channel = take_index(number, channels);
  if (number >= walk.phase.rows()) return;
  const PhaseRow row = walk.row(number);
  float largest = -INFINITY;
  int64_t chosen = -1;
  walk.phase.for_each_tap([&](const WindowIndex& tap) {
    const int64_t position = walk.phase.read(row, tap);
    if (position < 0) return;
    const float x = input[(position * channels) + channel];
    if (x <= largest || std::isnan(largest)) return;
    largest = x;
    chosen = walk.phase.number_of(tap);
  });
  output[entry_index()] = largest;
  taps[entry_index()] = static_cast<int32_t>(chosen);
}

template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    max_pool_gradient_kernel(PhaseWalk walk, int64_t channels, const float* output,
                             const int32_t* taps, float* input) {
  int64_t number = entry_index();
  const int64_t channel = take_index(number, channels);
  if (number >= walk.phase.rows()) return;
  const PhaseRow row = walk.row(number);
  float sum = 0;
  walk.phase.for_each_tap([&](const WindowIndex& tap) {
    const int64_t position = walk.phase.read(row, tap), entry = (position * channels) + channel;
    if (position >= 0 && taps[entry] == walk.phase.number_of(tap)) sum += output[entry];
  });
  input[(walk.phase.written(row) * channels) + channel] = sum;
}

/// These are templates so that only a program with a pool compiles their kernels.
template <int kThreads = kEntryThreads>
[[nodiscard]] cudaError_t max_pool(const Pool& shape, const float* input, float* output,
                                   int32_t* taps, cudaStream_t stream) {
  return launch_phases(shape.windows, /*transposed=*/false, [&](const PhaseWalk& walk) {
    return launch_grid(max_pool_kernel<kThreads>, entry_grid(walk.phase.rows() * shape.channels),
                       stream, walk, shape.channels, input, output, taps);
  });
}

template <int kThreads = kEntryThreads>
[[nodiscard]] cudaError_t max_pool_gradient(const Pool& shape, const float* output,
                                            const int32_t* taps, float* input,
                                            cudaStream_t stream) {
  return launch_phases(shape.windows, /*transposed=*/true, [&](const PhaseWalk& walk) {
    return launch_grid(max_pool_gradient_kernel<kThreads>,
                       entry_grid(walk.phase.rows() * shape.channels), stream, walk, shape.channels,
                       output, taps, input);
  });
}

}  // namespace meshc::kernels::cuda
