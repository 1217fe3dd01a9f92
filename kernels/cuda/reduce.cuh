// Reductions over a warp or a block, in an order that never varies.
#pragma once

#include <cstdint>

#include "kernels/cuda/grid.cuh"

namespace meshc::kernels::cuda {

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// Unlike fmaxf, it propagates NaN.
struct Max {
  __device__ float operator()(float a, float b) const { return a > b || isnan(a) ? a : b; }
  __device__ int32_t operator()(int32_t a, int32_t b) const { return a > b ? a : b; }
};

/// Unlike fminf, it propagates NaN.
struct Min {
  __device__ float operator()(float a, float b) const { return a < b || isnan(a) ? a : b; }
  __device__ int32_t operator()(int32_t a, int32_t b) const { return a < b ? a : b; }
};

/// Reduces each run of `Lanes` lanes; the whole warp calls it. The lanes of a run get equal values,
/// which may differ in the sign of a zero or the payload of a NaN.
template <int Lanes, class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
  static_assert(Lanes > 0 && kWarpSize % Lanes == 0);
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

/// All `Threads` threads of the block call it, any number of times, and get the same bits.
template <int Threads, class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  static_assert(Threads > 0 && Threads % kWarpSize == 0);
  constexpr int kWarps = Threads / kWarpSize;
  value = warp_reduce<kWarpSize>(value, combine);
  if constexpr (kWarps == 1) {
    return __shfl_sync(kWholeWarp, value, 0);
  } else {
    __shared__ T partials[kWarps];
    if (threadIdx.x % kWarpSize == 0) partials[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = partials[0];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) value = combine(value, partials[warp]);
    __syncthreads();  // The next call overwrites the partials.
    return value;
  }
}

/// Reduces each of `values` over the block's threads whose indices are equal modulo `Stride`. All
/// `Threads` threads call it, and get the same bits.
template <int Threads, int Stride, class T, int Count, class Combine>
__device__ void strided_reduce(T (&values)[Count], Combine combine) {
  constexpr int kSpan = Stride > kWarpSize ? Stride : kWarpSize, kSpans = Threads / kSpan;
  static_assert(kSpan % Stride == 0 && Threads % kSpan == 0);
  __shared__ T partials[kSpans][Count][Stride];
  const unsigned own = threadIdx.x % Stride;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
#pragma unroll
    for (int distance = kWarpSize / 2; distance >= Stride; distance /= 2) {
      values[i] = combine(values[i], __shfl_xor_sync(kWholeWarp, values[i], distance));
    }
    if (threadIdx.x % kSpan == own) partials[threadIdx.x / kSpan][i][own] = values[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    values[i] = partials[0][i][own];
    for (int span = 1; span < kSpans; ++span)
      values[i] = combine(values[i], partials[span][i][own]);
  }
  __syncthreads();  // The next call overwrites the partials.
}

}  // namespace meshc::kernels::cuda
