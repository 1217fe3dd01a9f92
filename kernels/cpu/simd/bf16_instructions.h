// The instructions of AVX-512 BF16 and AMX. Tests replace this header, and nothing else, by a
// model. They are assembly because GCC's intrinsics for tiles do not say that they use memory.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/vector.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// Subnormal numbers count as zero, here and below.
inline Halves round_to_bf16(Vector x) {
  Halves rounded;
  asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
  return rounded;
}

/// Each lane of `a` and `b` is two numbers in bf16, whose products are added to that of `sums`.
inline Vector add_dot_products(Vector sums, Vector a, Vector b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

inline void configure_tiles(const void* configuration) {
  asm volatile("ldtilecfg (%0)" ::"r"(configuration) : "memory");
}

inline void release_tiles() { asm volatile("tilerelease"); }

template <int kTile>
void zero_tile() {
  asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
}

template <int kTile>
void load_tile(const float* from, int64_t stride_bytes) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride_bytes), "i"(kTile)
               : "memory");
}

/// The same, for data that should not displace other data from the first cache.
template <int kTile>
void stream_tile(const float* from, int64_t stride_bytes) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride_bytes), "i"(kTile)
               : "memory");
}

template <int kTile>
void store_tile(void* to, int64_t stride_bytes) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride_bytes), "i"(kTile)
               : "memory");
}

/// sums[i][j] += the dot products of the words a[i][k] and b[k][j], for all k.
template <int kSums, int kA, int kB>
void add_tile_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kA), "i"(kB));
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
