// Stands in for the header of the same name, and gives the host compiler CUDA's built-ins.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <math.h>  // NOLINT(modernize-deprecated-headers): CUDA has these names outside std.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/tensor_cores.h"
#include "tests/emulator/threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.

// Blocks run one at a time, so they can all use the same static storage.
#undef __shared__
#define __shared__ static
#define __launch_bounds__(...)
// Inlining would only make the build slower.
#undef __forceinline__
#define __forceinline__ inline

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

namespace meshc::emulator {

template <class T>
Bytes without_padding(T& value) {
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&value);
#endif
  return {&value, sizeof(T)};  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace meshc::emulator

namespace meshc::kernels::cuda {

/// A program has one of these for each kernel, so it uses no template of the standard library: with
/// tuples and shared pointers, they took most of the time that a program needs to compile.
template <class... Parameters>
[[nodiscard]] cudaError_t launch_with_shared(void (*kernel)(Parameters...), dim3 blocks,
                                             dim3 threads, size_t shared_bytes, cudaStream_t stream,
                                             std::type_identity_t<Parameters>... parameters) {
  const auto call = [=] { kernel(parameters...); };
  using Call = decltype(call);
  static_assert(__is_trivially_copyable(Call) && alignof(Call) <= alignof(std::max_align_t));
  const auto run = [](const void* copy) { (*static_cast<Call*>(copy))(); };
  emulator::launch({reinterpret_cast<const void*>(kernel),
                    run,
                    {&call, sizeof(call)},
                    blocks,
                    threads,
                    shared_bytes},
                   {emulator::without_padding(parameters)...}, stream);
  return cudaSuccess;
}

template <class Kernel, class... Arguments>
[[nodiscard]] cudaError_t launch(Kernel kernel, dim3 blocks, dim3 threads, cudaStream_t stream,
                                 const Arguments&... arguments) {
  return launch_with_shared(kernel, blocks, threads, 0, stream, arguments...);
}

template <class Kernel>
[[nodiscard]] cudaError_t allow_shared(Kernel kernel, int bytes) {
  emulator::allow_shared(reinterpret_cast<const void*>(kernel), bytes);
  return cudaSuccess;
}

template <class T>
T& dynamic_shared() {
  return *reinterpret_cast<T*>(emulator::dynamic_shared);
}

inline float fast_exp2(float x) { return x < -126 ? 0.0F : exp2f(x); }

#ifdef MESHC_EMULATED_ARCH
inline constexpr bool kHasTensorCores = MESHC_EMULATED_ARCH >= 80;
/// A program finds the GPUs that it was built for.
[[gnu::constructor]] inline void emulate_arch() {
  emulator::settings().capability = MESHC_EMULATED_ARCH;
}
#else
inline constexpr bool kHasTensorCores = true;
#endif

template <class T>
void copy_async(T* to, const T* from, bool present) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16);
  emulator::copy_async(to, from, sizeof(T), present);
}

inline void wait_for_copies() { emulator::wait_for_copies(); }

template <bool kTranspose>
void load_matrices(uint32_t (&to)[4], const void* row, int line = __builtin_LINE()) {
  emulator::load_matrices(kTranspose, to, row, line);
}

template <class Float>
void mma(float* upper, float* lower, const uint32_t (&a)[4], const uint32_t* b,
         int line = __builtin_LINE()) {
  emulator::mma(std::is_same_v<Float, __nv_bfloat16>, upper, lower, a, b, line);
}

}  // namespace meshc::kernels::cuda
