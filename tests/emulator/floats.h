// The floats that NVIDIA's libraries store, written apart from the kernels' own.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace meshc::emulator {

/// To the nearest float with that many bits of fraction, and to the even one of two.
inline float round_fraction(float value, int bits) {
  if (std::isnan(value)) return NAN;
  const uint32_t unit = 1U << (23 - bits);
  const auto word = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((word + (unit / 2) - ((word & unit) == 0 ? 1 : 0)) & -unit);
}

struct Bf16 {
  Bf16() = default;
  explicit Bf16(float value) : bits(std::bit_cast<uint32_t>(round_fraction(value, 7)) >> 16) {}
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

using F16 = _Float16;

}  // namespace meshc::emulator
