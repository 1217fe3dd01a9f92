// The widest float vector that the compiler's flags allow. This folder is compiled once per
// InstructionSet, with MESHC_SIMD naming it and the namespace that keeps its symbols apart.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

namespace meshc::kernels::cpu::MESHC_SIMD {

#if defined(__AVX512F__)
inline constexpr int64_t kLanes = 16, kRegisters = 32;
#elif defined(__AVX__)
inline constexpr int64_t kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int64_t kLanes = 4, kRegisters = 32;
#else
inline constexpr int64_t kLanes = 4, kRegisters = 16;
#endif

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using Quad [[gnu::vector_size(4 * sizeof(float))]] = float;

/// `count`, rounded up to whole vectors.
constexpr int64_t padded(int64_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// Through memcpy, GCC would move vectors as integers and keep arrays of them on the stack.
template <class V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V vector;
};

template <class V = Vector>
V load(const float* from) {
  return reinterpret_cast<const Unaligned<V>*>(from)->vector;
}

template <class V>
void store(float* to, V vector) {
  reinterpret_cast<Unaligned<V>*>(to)->vector = vector;
}

inline Vector broadcast(float value) { return value - Vector{}; }

inline constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };
inline constexpr auto kSum = [](auto a, auto b) { return a + b; };

template <class Combine>
float reduce_lanes(Vector vector, Combine combine) {
  Quad quads[kLanes / 4];
  std::memcpy(quads, &vector, sizeof(quads));
  Quad quad = quads[0];
  for (int i = 1; i < kLanes / 4; ++i) quad = combine(quad, quads[i]);
  quad = combine(quad, __builtin_shufflevector(quad, quad, 2, 3, 0, 1));
  return combine(quad[0], quad[1]);
}

/// e^x for x up to 88, to about two units in the last place. NaN stays NaN. Results too small to
/// count in a softmax are 0, because products with them could be subnormal and slow.
inline Vector exp(Vector x) {
  using Bits [[gnu::vector_size(sizeof(Vector))]] = uint32_t;
  constexpr float kNegligible = -60;
  constexpr float kLog2E = 0x1.715476p0F, kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
  // x = n ln 2 + r. Adding this rounds to an integer, and leaves 2^n's exponent in the low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  const Vector rounded = x * kLog2E + kRounder;
  const Vector n = rounded - kRounder;
  const Vector r = x - n * kLn2High - n * kLn2Low;
  // The polynomial of least relative error on |r| <= ln 2 / 2.
  const Vector series =
      1 + r * (0.9999997F +
               r * (0.4999915F + r * (0.16667636F + r * (0.04189794F + r * 0.008290321F))));
  const auto power = __builtin_bit_cast(Vector, __builtin_bit_cast(Bits, rounded) << 23);
  return x < kNegligible ? Vector{} : series * power;
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
