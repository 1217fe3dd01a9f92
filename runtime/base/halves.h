// The two 16-bit floats, on the host.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace meshc::runtime {

/// Drops the low `shift` bits, rounding to nearest and ties to even.
inline uint32_t shift_rounded(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

struct BrainFloat {
  using Stored = uint16_t;
  static float widen(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static uint16_t narrow(float value) {
    return std::isnan(value) ? 0x7fc0 : shift_rounded(std::bit_cast<uint32_t>(value), 16);
  }
};

struct Half {
  using Stored = uint16_t;
  static constexpr uint32_t kInfinity = 0x7c00, kBiasGap = (127 - 15) << 23;

  static float widen(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t wide = (magnitude << 13) + (magnitude >= kInfinity ? 2 * kBiasGap : kBiasGap);
    const float value =
        magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F : std::bit_cast<float>(wide);
    return bits == magnitude ? value : -value;
  }
  static uint16_t narrow(float value) {
    if (std::isnan(value)) return 0x7e00;
    const float size = std::abs(value);
    // The last bit of 0.5 weighs as much as a subnormal's, so the addition does the rounding.
    const uint32_t magnitude =
        size < 0x1p-14F
            ? std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F)
            : std::min(kInfinity, shift_rounded(std::bit_cast<uint32_t>(size) - kBiasGap, 13));
    return std::signbit(value) ? magnitude | 0x8000 : magnitude;
  }
};

}  // namespace meshc::runtime
