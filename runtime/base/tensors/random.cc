// Only correctly rounded operations are used here, and none is contracted, so vector lanes, scalar
// tails and all machines give the same bits.
#include "runtime/base/tensors/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <numbers>

#include "kernels/random.h"

// A clone is chosen while the program loads, before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define MESHC_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define MESHC_WIDEST_VECTORS
#endif

namespace meshc::runtime {
namespace {

template <size_t N>
[[gnu::always_inline]] inline float polynomial(float x, const std::array<float, N>& coefficients) {
  float sum = coefficients[0];
  for (size_t i = 1; i < N; ++i) sum = sum * x + coefficients[i];
  return sum;
}

/// Of a positive normal number: with x = 2^e * m and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
[[gnu::always_inline]] inline float logarithm(float x) {
  constexpr int kMantissaBits = 23;
  constexpr auto kLeastMantissa = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  constexpr std::array kTwiceAtanh{2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F};
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t exponent = (bits - kLeastMantissa) >> kMantissaBits;
  const auto mantissa = std::bit_cast<float>(bits - (exponent << kMantissaBits));
  const float s = (mantissa - 1) / (mantissa + 1);
  return static_cast<float>(exponent) * std::numbers::ln2_v<float> +
         s * polynomial(s * s, kTwiceAtanh);
}

/// For |x| < 1 and w = -log(1 - x^2), by M. Giles, "Approximating the erfinv function".
[[gnu::always_inline]] inline float inverse_erf(float x, float w) {
  constexpr std::array kCentre{2.81022636e-08F,  3.43273939e-07F, -3.5233877e-06F,
                               -4.39150654e-06F, 0.00021858087F,  -0.00125372503F,
                               -0.00417768164F,  0.246640727F,    1.50140941F};
  constexpr std::array kTail{-0.000200214257F, 0.000100950558F, 0.00134934322F,
                             -0.00367342844F,  0.00573950773F,  -0.0076224613F,
                             0.00943887047F,   1.00167406F,     2.83297682F};
  const float centre = polynomial(w - 2.5F, kCentre);
  const float tail = polynomial(std::sqrt(w) - 3, kTail);
  return (w < 5 ? centre : tail) * x;
}

MESHC_WIDEST_VECTORS void draw_normal(float mean, float deviation, uint64_t stream, int64_t first,
                                      int64_t count, float* out) {
  const float scale = deviation * std::numbers::sqrt2_v<float>;
  // Three short loops over a block keep the processor far busier than one long chain of operations.
  constexpr int64_t kBlock = 512;
  std::array<float, kBlock> w;
  for (int64_t begin = 0; begin < count; begin += kBlock) {
    const int64_t size = std::min(kBlock, count - begin);
    float* x = out + begin;
    for (int64_t i = 0; i < size; ++i) {
      // The middle of the uniform number's step, which is symmetric about 0 and never -1 or 1.
      x[i] = (2 * kernels::random_uniform(stream, first + begin + i) - 1) + 0x1p-24F;
    }
    for (int64_t i = 0; i < size; ++i) w[i] = -logarithm((1 - x[i]) * (1 + x[i]));
    for (int64_t i = 0; i < size; ++i) x[i] = mean + scale * inverse_erf(x[i], w[i]);
  }
}

MESHC_WIDEST_VECTORS void draw_uniform(float low, float high, uint64_t stream, int64_t first,
                                       int64_t count, float* out) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = low + (high - low) * kernels::random_uniform(stream, first + i);
  }
}

}  // namespace

uint64_t stream_for(uint64_t seed, Purpose purpose, std::string_view name) {
  uint64_t stream = kernels::random_stream(seed, static_cast<uint64_t>(purpose));
  for (const char letter : name) {
    stream = kernels::random_stream(stream, static_cast<unsigned char>(letter));
  }
  return stream;
}

void draw(const Initializer& initializer, uint64_t stream, int64_t first, int64_t count,
          float* out) {
  const auto a = static_cast<float>(initializer.a);
  const auto b = static_cast<float>(initializer.b);
  switch (initializer.kind) {
    case Initializer::Kind::constant:
    case Initializer::Kind::file:
      std::fill_n(out, count, a);
      break;
    case Initializer::Kind::normal:
      draw_normal(a, b, stream, first, count, out);
      break;
    case Initializer::Kind::uniform:
      draw_uniform(a, b, stream, first, count, out);
      break;
  }
}

}  // namespace meshc::runtime
