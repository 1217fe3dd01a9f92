// The two 16-bit floats, on the host. `Float` and `Bits` are float and uint32_t, or vectors of
// them. Rounding is to nearest, and ties go to even.
#pragma once

#include <cstdint>

namespace meshc::kernels {

template <class Bits>
[[gnu::always_inline]] inline Bits shift_rounded(Bits bits, int shift) {
  return (bits + ((1U << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift;
}

template <class Format>
struct ScalarHalf {
  using Stored = uint16_t;
  static float widen(uint16_t bits) { return Format::template decode<float>(uint32_t{bits}); }
  static uint16_t narrow(float value) { return Format::template encode<uint32_t>(value); }
};

struct BrainFloat : ScalarHalf<BrainFloat> {
  template <class Float, class Bits>
  [[gnu::always_inline]] static Float decode(Bits bits) {
    return __builtin_bit_cast(Float, bits << 16);
  }

  template <class Bits, class Float>
  [[gnu::always_inline]] static Bits encode(Float value) {
    const auto bits = __builtin_bit_cast(Bits, value);
    return (bits & 0x7fffffffU) > 0x7f800000U ? Bits{} + 0x7fc0 : shift_rounded(bits, 16);
  }
};

struct Half : ScalarHalf<Half> {
  static constexpr uint32_t kSign = 0x8000, kInfinity = 0x7c00, kBiasGap = (127 - 15) << 23;
  /// The last bit of 0.5 weighs as much as a subnormal's, so adding it converts and rounds.
  static constexpr uint32_t kBitsOfHalf = 126 << 23;

  template <class Float, class Bits>
  [[gnu::always_inline]] static Float decode(Bits bits) {
    const Bits size = bits & (kSign - 1), normal = (size << 13) + kBiasGap;
    const auto subnormal =
        __builtin_bit_cast(Bits, __builtin_bit_cast(Float, size + kBitsOfHalf) - 0.5F);
    const Bits large = size >= kInfinity ? normal + kBiasGap : normal;
    return __builtin_bit_cast(Float, (size < 0x400 ? subnormal : large) | (bits & kSign) << 16);
  }

  template <class Bits, class Float>
  [[gnu::always_inline]] static Bits encode(Float value) {
    const auto bits = __builtin_bit_cast(Bits, value);
    const Bits size = bits & 0x7fffffffU, normal = shift_rounded(size - kBiasGap, 13);
    const Bits subnormal =
        __builtin_bit_cast(Bits, __builtin_bit_cast(Float, size) + 0.5F) - kBitsOfHalf;
    const Bits large = normal > kInfinity ? Bits{} + kInfinity : normal;
    const Bits number = (size < kBiasGap + (1 << 23) ? subnormal : large) | (bits >> 16 & kSign);
    return size > 0x7f800000U ? Bits{} + 0x7e00 : number;
  }
};

}  // namespace meshc::kernels
