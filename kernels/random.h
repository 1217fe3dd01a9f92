// Counter-based random numbers: a value depends on its key and its index alone, so no layout can
// change it. The CPU code generator emits the same arithmetic in vector form.
#pragma once

#include <cstdint>

#include "kernels/host_device.h"

namespace meshc::kernels {

/// The key of stream `id` under `key`, by SplitMix64's mixing function.
MESHC_HOST_DEVICE constexpr uint64_t random_stream(uint64_t key, uint64_t id) {
  uint64_t z = key + (id + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

MESHC_HOST_DEVICE constexpr uint32_t fold_halves(uint32_t x) { return x ^ (x >> 16); }

MESHC_HOST_DEVICE constexpr uint32_t mix_bits(uint32_t x) {
  x *= 0x85ebca6bU;
  return (x ^ (x >> 13)) * 0xc2b2ae35U;
}

/// MurmurHash3's finalizer. It needs only 32-bit products, which every vector unit has.
MESHC_HOST_DEVICE constexpr uint32_t scramble(uint32_t x) {
  return fold_halves(mix_bits(fold_halves(x)));
}

MESHC_HOST_DEVICE constexpr uint32_t random_bits(uint64_t stream, uint64_t index) {
  const uint32_t low = scramble(static_cast<uint32_t>(index) ^ static_cast<uint32_t>(stream));
  return scramble(low + (static_cast<uint32_t>(index >> 32) ^ static_cast<uint32_t>(stream >> 32)));
}

/// Uniform in [0, 1), in steps of 2^-24.
MESHC_HOST_DEVICE constexpr float random_uniform(uint64_t stream, uint64_t index) {
  return static_cast<float>(static_cast<int32_t>(random_bits(stream, index) >> 8)) * 0x1p-24F;
}

}  // namespace meshc::kernels
