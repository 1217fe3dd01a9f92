// The instruction sets and precisions that the kernels' tests go through.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <ostream>
#include <vector>

#include "kernels/cpu/instruction_set.h"
#include "kernels/halves.h"
#include "tests/kernels/attention_reference.h"

namespace meshc::kernels::cpu {

/// Whether this executable has models in the place of AVX-512 and AMX.
extern const bool kIsModelled;

struct Variant {
  InstructionSet instructions;
  Precision precision;

  friend std::ostream& operator<<(std::ostream& out, Variant variant) {
    constexpr const char* kPrecisions[] = {"f32", "bf16", "f16"};
    return out << kPrecisions[static_cast<int>(variant.precision)] << " on "
               << name_of(variant.instructions);
  }
};

inline std::vector<Variant> variants() {
  using enum InstructionSet;
  std::vector<Variant> all{{avx512_bf16, Precision::bf16}, {amx, Precision::bf16}};
  for (const InstructionSet instructions : {baseline, avx2, avx512}) {
    if (kIsModelled && instructions != avx512) continue;
    all.push_back({instructions, Precision::f32});
    all.push_back({instructions, Precision::bf16});
    // It differs from bf16 only in a conversion that all sets share.
    if (instructions == avx2) all.push_back({instructions, Precision::f16});
  }
  return all;
}

class VariantTest : public ::testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    if (!kIsModelled && GetParam().instructions > widest_instruction_set()) {
      GTEST_SKIP() << "this CPU lacks the instructions";
    }
  }
};

inline float rounded(float value, Precision precision) {
  if (precision == Precision::f32) return value;
  return precision == Precision::bf16 ? BrainFloat::widen(BrainFloat::narrow(value))
                                      : Half::widen(Half::narrow(value));
}

/// Half the gap between neighbouring numbers, at most, as a share of them.
inline double rounding_error(Precision precision) {
  return precision == Precision::f32 ? 0 : precision == Precision::bf16 ? 0x1p-8 : 0x1p-11;
}

/// Numbers in memory, in some precision.
class Stored {
 public:
  template <class Number>
  Stored(const std::vector<Number>& values, Precision precision) : precision_(precision) {
    for (const float value : values) {
      if (precision == Precision::f32) {
        floats_.push_back(value);
      } else {
        halves_.push_back(precision == Precision::bf16 ? BrainFloat::narrow(value)
                                                       : Half::narrow(value));
      }
    }
  }

  void* data() {
    return precision_ == Precision::f32 ? floats_.data() : static_cast<void*>(halves_.data());
  }

  /// `kUnwritten` comes back as it went in.
  std::vector<float> read() const {
    std::vector<float> values = floats_;
    for (const uint16_t bits : halves_) {
      values.push_back(precision_ == Precision::bf16 ? BrainFloat::widen(bits) : Half::widen(bits));
    }
    std::ranges::replace(values, rounded(testing::kUnwritten, precision_), testing::kUnwritten);
    return values;
  }

 private:
  Precision precision_;
  std::vector<float> floats_;
  std::vector<uint16_t> halves_;
};

}  // namespace meshc::kernels::cpu
