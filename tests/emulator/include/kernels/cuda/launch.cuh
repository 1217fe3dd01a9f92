// Stands in for the header of the same name, and gives the host compiler CUDA's built-ins.
#pragma once

#include <cuda_runtime.h>
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has these names outside std.

#include <bit>
#include <cstdint>
#include <memory>
#include <tuple>
#include <type_traits>

#include "tests/emulator/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.

// Blocks run one at a time, so they can all use the same static storage.
#undef __shared__
#define __shared__ static
#define __launch_bounds__(...)

#define threadIdx (::meshc::emulator::position().thread)
#define blockIdx (::meshc::emulator::position().block)
#define blockDim (::meshc::emulator::position().threads)
#define gridDim (::meshc::emulator::position().blocks)

inline void __syncthreads(int line = __builtin_LINE()) { meshc::emulator::barrier(line); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int line = __builtin_LINE()) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<T>(meshc::emulator::shuffle(mask, bits, lane & 31, line));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, meshc::emulator::lane() ^ distance, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  return meshc::emulator::ballot(mask, vote, line);
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float rsqrtf(float x) noexcept { return 1 / sqrtf(x); }

// NOLINTEND(bugprone-reserved-identifier)

template <class T>
T min(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return fmin(a, b);
  return a < b ? a : b;
}

template <class T>
T max(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return fmax(a, b);
  return a > b ? a : b;
}

namespace meshc::kernels::cuda {

template <class... Parameters, class... Arguments>
[[nodiscard]] cudaError_t launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                                 cudaStream_t stream, const Arguments&... arguments) {
  struct Call {
    void (*kernel)(Parameters...);
    std::tuple<Parameters...> parameters;
  };
  const auto run = [](const void* erased) {
    const Call& call = *static_cast<const Call*>(erased);
    std::apply(call.kernel, call.parameters);
  };
  const auto call = std::make_shared<Call>(Call{kernel, std::tuple<Parameters...>(arguments...)});
  emulator::launch({run, call, sizeof(Call), blocks, threads}, stream);
  return cudaSuccess;
}

}  // namespace meshc::kernels::cuda
