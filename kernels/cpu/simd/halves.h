// Vectors of f32 from and to memory of any precision.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/simd/bf16_instructions.h"
#include "kernels/halves.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

template <class T>
using FormatOf = std::conditional_t<std::is_same_v<T, bf16>, BrainFloat, Half>;

inline Bits extend(Halves halves) { return __builtin_convertvector(halves, Bits); }

template <class T>
Halves narrow(Vector vector) {
  if constexpr (std::is_same_v<T, bf16> && kSet >= InstructionSet::avx512_bf16) {
    return round_to_bf16(vector);
  } else {
    return __builtin_convertvector(FormatOf<T>::template encode<Bits>(vector), Halves);
  }
}

template <class T>
  requires std::is_enum_v<T>
Vector load(const T* from) {
  return FormatOf<T>::template decode<Vector>(extend(load_bytes<Halves>(from)));
}

template <class T>
  requires std::is_enum_v<T>
void store(T* to, Vector vector) {
  store_bytes(to, narrow<T>(vector));
}

/// The first `count` of `kCount` elements, and then zeros.
template <class T, int64_t kCount = kLanes>
struct Padded {
  Padded(const T* from, int64_t count) {
    std::copy_n(from, std::clamp<int64_t>(count, 0, kCount), elements);
  }

  T elements[kCount]{};
};

/// Reads no more than `count` elements.
template <class T>
Vector load(const T* from, int64_t count) {
  return count >= kLanes ? load(from) : load(Padded<T>(from, count).elements);
}

/// The rows of `sums` are padded to whole vectors.
void write_rows(Rows<const float> sums, int64_t rows, int64_t columns, const Destination& where);

}  // namespace meshc::kernels::cpu::MESHC_SIMD
