// Packs a product's factor in groups of `kWidth` lines, one word of each line after another.
#pragma once

#include <algorithm>

#include "kernels/cpu/simd/words.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

/// What a packed line of this depth takes.
constexpr int64_t line_words(int64_t depth) { return round_up(words_of(depth), kLineFloats); }

/// For a factor whose lines are side by side.
template <int64_t kWidth, class From>
void pack_side_by_side(From from, int64_t lines, int64_t depth, float* packed) {
  // Several steps at a time fill whole cache lines on both sides.
  constexpr int64_t kSteps = 8;
  const int64_t words = words_of(depth), room = line_words(depth);
  for (int64_t first = 0; first < words; first += kSteps) {
    for (int64_t line = 0; line < lines; line += kWidth) {
      const auto copy = [&](int64_t last, auto read) {
        for (int64_t k = first; k < last; ++k) {
          for (int64_t j = 0; j < kWidth; j += kLanes) {
            const Vector vector = read(k, line + j);
            float* to = packed + line * room + k * kWidth + j;
            if constexpr (kWidth % kLanes == 0) {
              store(to, vector);
            } else {
              std::memcpy(to, &vector, std::min(kLanes, kWidth - j) * sizeof(float));
            }
          }
        }
      };
      if (from.holds(first + kSteps - 1, line + padded(kWidth) - kLanes)) {
        copy(first + kSteps, [&](int64_t k, int64_t j) { return from.inside(k, j); });
      } else {
        copy(std::min(first + kSteps, words), from);
      }
    }
  }
}

template <int64_t kWidth>
void pack_panels(const Factor& b, float* packed) {
  const int64_t room = line_words(b.depth);
  with_words(
      b,
      [&](auto from) {
        pack_transposed(from, b.lines, words_of(b.depth), [=](int64_t k, int64_t line) {
          return packed + line / kWidth * kWidth * room + line % kWidth + k * kWidth;
        });
      },
      [&](auto from) { pack_side_by_side<kWidth>(from, b.lines, b.depth, packed); });
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
