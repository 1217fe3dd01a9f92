// The only header that starts kernels or speaks PTX. The emulator replaces it and nothing else, so
// every other file of device code takes CUDA's built-ins from here.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace meshc::kernels::cuda {

template <class... Parameters, class... Arguments>
[[nodiscard]] cudaError_t launch_with_shared(void (*kernel)(Parameters...), dim3 blocks,
                                             dim3 threads, size_t shared_bytes, cudaStream_t stream,
                                             const Arguments&... arguments) {
  const cudaLaunchConfig_t config{
      .gridDim = blocks, .blockDim = threads, .dynamicSmemBytes = shared_bytes, .stream = stream};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

template <class Kernel, class... Arguments>
[[nodiscard]] cudaError_t launch(Kernel kernel, dim3 blocks, dim3 threads, cudaStream_t stream,
                                 const Arguments&... arguments) {
  return launch_with_shared(kernel, blocks, threads, 0, stream, arguments...);
}

/// Raises a kernel's limit on dynamic shared memory from 48 KiB, on the current GPU.
template <class Kernel>
[[nodiscard]] cudaError_t allow_shared(Kernel kernel, int bytes) {
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

template <class T>
__device__ T& dynamic_shared() {
  extern __shared__ __align__(128) unsigned char dynamic_shared_bytes[];
  return *reinterpret_cast<T*>(dynamic_shared_bytes);
}

/// Two to the power of x in one instruction, which flushes subnormal results to zero.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Whether the instructions below exist on every architecture that is being compiled for.
inline constexpr bool kHasTensorCores = std::min({__CUDA_ARCH_LIST__}) >= 800;

/// Starts copying 4, 8 or 16 bytes from device memory to shared memory, or zeros unless `present`.
template <class T>
__device__ void copy_async(T* to, const T* from, bool present) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  const uint32_t read = present ? sizeof(T) : 0;
  if constexpr (sizeof(T) == 16) {  // Only this size may bypass the L1 cache.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(from),
                 "n"(sizeof(T)), "r"(read));
  }
}

/// Waits for this thread's copies. Other threads see them after the next barrier.
__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// The warp loads four 8 x 8 matrices of 16-bit elements from shared memory. Lane l points to row
/// l % 8 of matrix l / 8. Of each matrix, or of its transpose, it gets row l / 4 at the columns
/// 2 (l % 4) and the next.
template <bool kTranspose>
__device__ void load_matrices(uint32_t (&to)[4], const void* row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  }
}

/// The warp adds a (16 x 16) times b (16 x 8) to a sum in f32. All are made of 8 x 8 matrices, of
/// which a lane holds two elements as above: `a` of its upper left, lower left, upper right and
/// lower right ones, `b` of the transposes of its upper and lower ones.
template <class Float>
__device__ void mma(float* upper, float* lower, const uint32_t (&a)[4], const uint32_t* b) {
#define MESHC_MMA(types)                                                              \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<Float, __nv_bfloat16>) {
    MESHC_MMA("bf16.bf16");
  } else {
    MESHC_MMA("f16.f16");
  }
#undef MESHC_MMA
}

}  // namespace meshc::kernels::cuda
