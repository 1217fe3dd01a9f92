#include "runtime/collectives/combine.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <vector>

namespace meshc::runtime {
namespace {

/// A 16-bit float from its definition.
struct Format {
  Type type;
  int fraction_bits, bias;

  int infinity() const { return (2 * bias + 1) << fraction_bits; }
  /// Infinity counts as the next power of two.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    return std::ldexp(exponent == 0 ? 2 * fraction : fraction + (1 << fraction_bits),
                      exponent - bias - fraction_bits);
  }
  double value(int bits) const { return (bits < 0x8000 ? 1 : -1) * magnitude(bits & 0x7fff); }
  int nearest(double number) const {
    const double size = std::abs(number);
    int below = 0;
    for (int step = 0x4000; step > 0; step /= 2) {
      if (below + step < infinity() && magnitude(below + step) <= size) below += step;
    }
    const double middle = (magnitude(below) + magnitude(below + 1)) / 2;
    const bool up = size > middle || (size == middle && below % 2 == 1);
    return (std::signbit(number) ? 0x8000 : 0) + below + (up ? 1 : 0);
  }
  uint16_t sum(const std::vector<uint16_t>& terms) const {
    std::vector<const std::byte*> places;
    places.reserve(terms.size());
    for (const uint16_t& term : terms) places.push_back(reinterpret_cast<const std::byte*>(&term));
    uint16_t total = 0;
    combine(type, Reduction::sum, places, 0, &total, 1);
    return total;
  }
};

constexpr Format kFormats[] = {{Type::f16, 10, 15}, {Type::bf16, 7, 127}};

TEST(Combine, SixteenBitSumsAreRoundedOnceToNearestEven) {
  std::mt19937 random(1);
  for (const Format& format : kFormats) {
    for (int first = 0; first < format.infinity(); ++first) {
      std::vector<uint16_t> terms{static_cast<uint16_t>(first | (random() & 0x8000))};
      auto total = static_cast<float>(format.value(terms[0]));
      for (int i = 0; i < 2; ++i) {
        const int smaller = std::max<int>(0, first - random() % (4 << format.fraction_bits));
        terms.push_back(smaller | (random() & 0x8000));
        total += static_cast<float>(format.value(terms.back()));
      }
      ASSERT_EQ(format.sum(terms), format.nearest(total)) << first;
    }
  }
}

TEST(Combine, SixteenBitSumsKeepInfinityAndNan) {
  for (const Format& format : kFormats) {
    const uint16_t infinity = format.infinity(), below = infinity | 0x8000, nan = infinity + 1;
    EXPECT_EQ(format.sum({infinity, 0x8123}), infinity);
    EXPECT_EQ(format.sum({0x0123, below}), below);
    EXPECT_GT(format.sum({infinity, below}) & 0x7fff, infinity);
    EXPECT_GT(format.sum({0x0123, nan}) & 0x7fff, infinity);
  }
}

}  // namespace
}  // namespace meshc::runtime
