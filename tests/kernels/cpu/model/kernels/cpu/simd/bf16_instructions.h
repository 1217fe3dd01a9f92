// A model of the instructions, after the pseudocode in Intel's manual, which stands in for the
// header of this name. It ends the process where a CPU would raise an exception.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "kernels/cpu/simd/vector.h"

namespace meshc::kernels::cpu::MESHC_SIMD {
namespace model {

inline void require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", fault);
  std::abort();
}

inline float flushed(float x) { return std::abs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; }

/// The first or second number of a word.
inline float term(uint32_t word, int which) {
  return flushed(__builtin_bit_cast(float, which == 0 ? word << 16 : word & 0xffff0000U));
}

/// The product of two numbers in bf16 is exact.
inline float add_product(float sum, uint32_t a, uint32_t b, int which) {
  return flushed(sum + term(a, which) * term(b, which));
}

struct Tiles {
  bool is_configured;
  uint32_t words[8][16][16];
};
inline thread_local Tiles tiles;

inline auto& tile(int number) {
  require(tiles.is_configured, "a tile is used without a configuration");
  return tiles.words[number];
}

}  // namespace model

inline Halves round_to_bf16(Vector x) {
  Halves rounded;
  for (int i = 0; i < kLanes; ++i) {
    const auto bits = __builtin_bit_cast(uint32_t, model::flushed(x[i]));
    rounded[i] = std::isnan(x[i]) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  return rounded;
}

inline Vector add_dot_products(Vector sums, Vector a, Vector b) {
  const auto left = __builtin_bit_cast(Bits, a), right = __builtin_bit_cast(Bits, b);
  for (int i = 0; i < kLanes; ++i) {
    sums[i] =
        model::add_product(model::add_product(sums[i], left[i], right[i], 1), left[i], right[i], 0);
  }
  return sums;
}

inline void configure_tiles(const void* configuration) {
  uint8_t eight_full_tiles[64] = {1};
  for (int i = 0; i < 8; ++i) eight_full_tiles[16 + 2 * i] = 64, eight_full_tiles[48 + i] = 16;
  model::require(std::memcmp(configuration, eight_full_tiles, 64) == 0,
                 "the configuration is not that of eight full tiles");
  model::tiles = {.is_configured = true};
}

inline void release_tiles() { model::tiles.is_configured = false; }

template <int kTile>
void zero_tile() {
  std::memset(model::tile(kTile), 0, sizeof(model::tile(kTile)));
}

template <int kTile>
void load_tile(const float* from, int64_t stride_bytes) {
  for (int row = 0; row < 16; ++row) {
    std::memcpy(model::tile(kTile)[row], reinterpret_cast<const char*>(from) + row * stride_bytes,
                64);
  }
}

template <int kTile>
void stream_tile(const float* from, int64_t stride_bytes) {
  load_tile<kTile>(from, stride_bytes);
}

template <int kTile>
void store_tile(void* to, int64_t stride_bytes) {
  for (int row = 0; row < 16; ++row) {
    std::memcpy(static_cast<char*>(to) + row * stride_bytes, model::tile(kTile)[row], 64);
  }
}

/// The first and the second terms are summed apart, and then added to the sum so far.
template <int kSums, int kA, int kB>
void add_tile_product() {
  static_assert(kSums != kA && kSums != kB && kA != kB);
  const auto &a = model::tile(kA), &b = model::tile(kB);
  for (int i = 0; i < 16; ++i) {
    float parts[2][16] = {};
    for (int step = 0; step < 32; ++step) {
      const int k = step / 2, which = step % 2;
      for (int j = 0; j < 16; ++j) {
        parts[which][j] = model::add_product(parts[which][j], a[i][k], b[k][j], which);
      }
    }
    for (int j = 0; j < 16; ++j) {
      uint32_t& sum = model::tile(kSums)[i][j];
      const float both = model::flushed(parts[0][j] + parts[1][j]);
      sum = __builtin_bit_cast(uint32_t, model::flushed(__builtin_bit_cast(float, sum) + both));
    }
  }
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
