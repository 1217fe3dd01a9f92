#include "kernels/halves.h"

#include <gtest/gtest.h>

#include <cmath>

namespace meshc::kernels {
namespace {

/// Every finite number has the value that its fields say, and takes the floats nearest to it.
template <class Format>
void expect_exact_conversions(int fraction_bits, int bias) {
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits, fraction = bits % (1 << fraction_bits);
    return std::ldexp(fraction + (exponent == 0 ? 0 : 1 << fraction_bits),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of(bits));
    const auto tie = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    ASSERT_EQ(Format::widen(bits), value);
    ASSERT_EQ(Format::widen(bits | 0x8000), -value);
    ASSERT_EQ(Format::narrow(-value), bits | 0x8000);
    ASSERT_EQ(Format::narrow(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(Format::narrow(tie), bits + bits % 2);
    ASSERT_EQ(Format::narrow(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(Format::widen(infinity), INFINITY);
  EXPECT_EQ(Format::narrow(INFINITY), infinity);
  EXPECT_TRUE(std::isnan(Format::widen(Format::narrow(NAN))));
}

TEST(Halves, ConvertBf16Exactly) { expect_exact_conversions<BrainFloat>(7, 127); }
TEST(Halves, ConvertF16Exactly) { expect_exact_conversions<Half>(10, 15); }

}  // namespace
}  // namespace meshc::kernels
