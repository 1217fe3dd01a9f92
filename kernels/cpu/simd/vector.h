// An instruction set's widest vector of floats. This folder is compiled once per
// InstructionSet, with MESHC_SIMD naming it and the namespace that keeps its symbols apart.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/instruction_set.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

inline constexpr InstructionSet kSet = InstructionSet::MESHC_SIMD;
inline constexpr int64_t kLanes = kSet >= InstructionSet::avx512 ? 16
                                  : kSet == InstructionSet::avx2 ? 8
                                                                 : 4;
#ifdef __aarch64__
inline constexpr int64_t kRegisters = 32;
#else
inline constexpr int64_t kRegisters = kLanes == 16 ? 32 : 16;
#endif

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using Bits [[gnu::vector_size(sizeof(Vector))]] = uint32_t;
using Halves [[gnu::vector_size(sizeof(Vector) / 2)]] = uint16_t;
using Quad [[gnu::vector_size(4 * sizeof(float))]] = float;

/// `count`, rounded up to whole vectors.
constexpr int64_t padded(int64_t count) { return round_up(count, kLanes); }

// Through memcpy, GCC would move vectors as integers and keep arrays of them on the stack.
template <class V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V vector;
};

template <class V>
V load_bytes(const void* from) {
  return static_cast<const Unaligned<V>*>(from)->vector;
}

template <class V>
void store_bytes(void* to, V vector) {
  static_cast<Unaligned<V>*>(to)->vector = vector;
}

inline Vector load(const float* from) { return load_bytes<Vector>(from); }
inline void store(float* to, Vector vector) { store_bytes(to, vector); }

/// A matrix whose rows are contiguous.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  T* operator()(int64_t row, int64_t column) const { return (*this)[row] + column; }
  Rows from(int64_t row, int64_t column = 0) const { return {(*this)(row, column), stride}; }
  Rows<const T> read_only() const { return {data, stride}; }
};
using Tile = Rows<float>;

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

/// Each step swaps one bit of the row's number with that bit of the lane's.
template <int kBit = 1>
[[gnu::always_inline]] inline void transpose(Vector (&rows)[kLanes]) {
  const auto swap = []<int... kLane>(Vector& a, Vector& b, std::integer_sequence<int, kLane...>) {
    const Vector low = __builtin_shufflevector(a, b, kLane + (kLane & kBit ? kLanes - kBit : 0)...);
    b = __builtin_shufflevector(a, b, kLane + (kLane & kBit ? kLanes : kBit)...);
    a = low;
  };
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if ((i & kBit) == 0) swap(rows[i], rows[i | kBit], std::make_integer_sequence<int, kLanes>());
  }
  if constexpr (2 * kBit < kLanes) transpose<2 * kBit>(rows);
}

/// e^x for x up to 88, to about two units in the last place. NaN stays NaN. Results too small to
/// count in a softmax are 0, because products with them could be subnormal and slow.
inline Vector exp(Vector x) {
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
