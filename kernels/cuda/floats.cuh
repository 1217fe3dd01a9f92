// The types that floats are stored in. Arithmetic is always in f32.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/cuda/launch.cuh"

namespace meshc::kernels::cuda {

using bf16 = __nv_bfloat16;
using f16 = __half;

__host__ __device__ inline float widen(float value) { return value; }
__host__ __device__ inline float widen(bf16 value) { return __bfloat162float(value); }
__host__ __device__ inline float widen(f16 value) { return __half2float(value); }

/// Rounds to the nearest value, and to the even one of two.
template <class Float>
__host__ __device__ Float narrow(float value) {
  if constexpr (std::is_same_v<Float, bf16>) {
    return __float2bfloat16_rn(value);
  } else if constexpr (std::is_same_v<Float, f16>) {
    return __float2half_rn(value);
  } else {
    static_assert(std::is_same_v<Float, float>);
    return value;
  }
}

}  // namespace meshc::kernels::cuda
