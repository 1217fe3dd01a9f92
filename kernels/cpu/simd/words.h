// Factors as the multiplying instructions take them: in words of 32 bits. A word is one term in
// f32, or two consecutive terms in bf16, and is moved as if it were a float.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/simd/halves.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

inline constexpr int64_t kTerms = kSet >= InstructionSet::avx512_bf16 ? 2 : 1;
inline constexpr bool kUsesTiles = kSet == InstructionSet::amx;
/// One instruction takes this many terms of each sum.
inline constexpr int64_t kStepTerms = kUsesTiles ? kLanes * kTerms : kTerms;

/// Zeros complete the last step.
constexpr int64_t words_of(int64_t depth) { return round_up(depth, kStepTerms) / kTerms; }

inline Vector multiply_add(Vector sums, Vector a, Vector b) {
  if constexpr (kTerms == 2) return add_dot_products(sums, a, b);
  return sums + a * b;
}

template <class T>
Halves load_bf16(const T* from) {
  if constexpr (std::is_same_v<T, bf16>) return load_bytes<Halves>(from);
  return narrow<bf16>(load(from));
}

/// A matrix whose rows are contiguous, read as words. A word's terms are neighbours in a row if
/// `kAlongRows`, and otherwise in a column. Beyond its ends the matrix is zero.
template <class T, bool kAlongRows>
struct Words {
  static constexpr int64_t kDown = kAlongRows ? 1 : kTerms, kAcross = kTerms / kDown;

  /// Whether the vector of words from (i, j) on lies within the ends.
  bool holds(int64_t i, int64_t j) const {
    return (i + 1) * kDown <= rows && (j + kLanes) * kAcross <= columns;
  }
  Vector inside(int64_t i, int64_t j) const { return read(from.from(i * kDown, j * kAcross)); }
  Vector operator()(int64_t i, int64_t j) const { return holds(i, j) ? inside(i, j) : edge(i, j); }

  [[gnu::noinline]] Vector edge(int64_t i, int64_t j) const {
    T window[kDown][kAcross * kLanes]{};
    const int64_t count = std::min(kAcross * kLanes, columns - j * kAcross);
    for (int64_t row = 0; row < kDown && i * kDown + row < rows && count > 0; ++row) {
      std::copy_n(from(i * kDown + row, j * kAcross), count, window[row]);
    }
    return read({window[0], kAcross * kLanes});
  }

  static Vector read(Rows<const T> at) {
    if constexpr (kTerms == 1) {
      return load(at[0]);
    } else if constexpr (!kAlongRows) {
      return __builtin_bit_cast(Vector, extend(load_bf16(at[0])) | extend(load_bf16(at[1])) << 16);
    } else if constexpr (std::is_same_v<T, bf16>) {
      return load_bytes<Vector>(at[0]);
    } else {
      return []<int... kLane>(Halves low, Halves high, std::integer_sequence<int, kLane...>) {
        return __builtin_bit_cast(Vector, __builtin_shufflevector(low, high, kLane...));
      }(load_bf16(at[0]), load_bf16(at(0, kLanes)), std::make_integer_sequence<int, 2 * kLanes>());
    }
  }

  Rows<const T> from;
  int64_t rows, columns;
};

/// Calls `by_line` with words whose rows are the factor's lines, or else `by_depth` with words
/// whose columns are, whichever reads memory in order.
template <class ByLine, class ByDepth>
void with_words(const Factor& factor, ByLine by_line, ByDepth by_depth) {
  factor.data.visit([&]<class T>(const T* data) {
    // Pairs are made of bf16, and of attention's probabilities.
    if constexpr (kTerms == 1 || !std::is_same_v<T, f16>) {
      if (factor.depth_stride == 1) {
        by_line(Words<T, true>{{data, factor.line_stride}, factor.lines, factor.depth});
      } else {
        by_depth(Words<T, false>{{data, factor.depth_stride}, factor.depth, factor.lines});
      }
    }
  });
}

/// *to(i, j) = from(i, j), in whole vectors along j.
template <class From, class To>
void pack(From from, int64_t rows, int64_t columns, To to) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kLanes) store(to(i, j), from(i, j));
  }
}

/// *to(j, i) = from(i, j), in whole vectors along both.
template <class From, class To>
void pack_transposed(From from, int64_t rows, int64_t columns, To to) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const auto copy = [&](auto read) {
        Vector square[kLanes];
#pragma GCC unroll 16
        for (int row = 0; row < kLanes; ++row) square[row] = read(i + row);
        transpose(square);
#pragma GCC unroll 16
        for (int row = 0; row < kLanes; ++row) store(to(j + row, i), square[row]);
      };
      if (from.holds(i + kLanes - 1, j)) {
        copy([&](int64_t row) { return from.inside(row, j); });
      } else {
        copy([&](int64_t row) { return from.edge(row, j); });
      }
    }
  }
}

/// Packs word k of line i at `to(i, k)`, where a vector runs along k.
template <class To>
void pack_words(const Factor& a, To to) {
  const int64_t words = words_of(a.depth);
  with_words(
      a, [&](auto from) { pack(from, a.lines, words, to); },
      [&](auto from) { pack_transposed(from, words, a.lines, to); });
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
