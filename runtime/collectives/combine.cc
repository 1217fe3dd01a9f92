#include "runtime/collectives/combine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "kernels/halves.h"

namespace meshc::runtime {
namespace {

/// A format says how an element is stored, and converts it to and from what is computed with.
template <class T>
struct Plain {
  using Stored = T;
  static T widen(T value) { return value; }
  static T narrow(T value) { return value; }
};

template <class T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  } else {
    return a + b;
  }
}

struct Operands {
  std::span<const std::byte* const> terms;
  int64_t offset;
  void* out;
  int64_t count;
};

template <class Format, class Operation>
void fold(const Operands& operands, Operation operation) {
  using Stored = Format::Stored;
  // The running total stays in the first-level cache while every term is added to it.
  constexpr int64_t kBlock = 1024;
  std::array<decltype(Format::widen({})), kBlock> total;
  for (int64_t at = 0; at < operands.count; at += kBlock) {
    const int64_t count = std::min(kBlock, operands.count - at);
    const auto block_of = [&](const std::byte* term) {
      return reinterpret_cast<const Stored*>(term + operands.offset) + at;
    };
    std::transform(block_of(operands.terms[0]), block_of(operands.terms[0]) + count, total.begin(),
                   [](Stored value) { return Format::widen(value); });
    for (const std::byte* term : operands.terms.subspan(1)) {
      const Stored* block = block_of(term);
      for (int64_t i = 0; i < count; ++i) total[i] = operation(total[i], Format::widen(block[i]));
    }
    Stored* out = static_cast<Stored*>(operands.out) + at;
    for (int64_t i = 0; i < count; ++i) out[i] = Format::narrow(total[i]);
  }
}

template <class Format>
void combine_as(Reduction reduction, const Operands& operands) {
  switch (reduction) {
    case Reduction::sum:
      return fold<Format>(operands, [](auto a, auto b) { return add(a, b); });
    case Reduction::max:
      return fold<Format>(operands, [](auto a, auto b) { return std::isnan(b) || b > a ? b : a; });
    case Reduction::min:
      return fold<Format>(operands, [](auto a, auto b) { return std::isnan(b) || b < a ? b : a; });
  }
}

}  // namespace

void combine(Type type, Reduction reduction, std::span<const std::byte* const> terms,
             int64_t offset, void* out, int64_t count) {
  const Operands operands{.terms = terms, .offset = offset, .out = out, .count = count};
  switch (type) {
    case Type::f32:
      return combine_as<Plain<float>>(reduction, operands);
    case Type::bf16:
      return combine_as<kernels::BrainFloat>(reduction, operands);
    case Type::f16:
      return combine_as<kernels::Half>(reduction, operands);
    case Type::i32:
      return combine_as<Plain<int32_t>>(reduction, operands);
    case Type::i64:
      return combine_as<Plain<int64_t>>(reduction, operands);
    case Type::u8:
      return combine_as<Plain<uint8_t>>(reduction, operands);
  }
}

}  // namespace meshc::runtime
