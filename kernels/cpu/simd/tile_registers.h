// AMX's eight registers of 16 x 16 words, as 32 x 32 sums and one step of each factor.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/words.h"

namespace meshc::kernels::cpu::MESHC_SIMD {

inline constexpr int64_t kTileSide = 16, kSumsSide = 2 * kTileSide;

/// A thread may use the registers while one of these lives. Released, they cost the system nothing.
class TileScope {
 public:
  TileScope() {
    struct alignas(kLineBytes) Configuration {
      uint8_t palette = 1, reserved[15]{};
      uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16]{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kAllFull;
    if constexpr (kUsesTiles) configure_tiles(&kAllFull);
  }
  ~TileScope() {
    if constexpr (kUsesTiles) release_tiles();
  }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;
};

template <class T>
int64_t stride_bytes(Rows<T> rows) {
  return rows.stride * int64_t{sizeof(float)};
}

/// Calls `use(register, row, column)` for each quarter of the sums.
template <class Use>
void for_each_quarter(Use use) {
  [&]<int... kTile>(std::integer_sequence<int, kTile...>) {
    (use(std::integral_constant<int, kTile>(), kTile / 2 * kTileSide, kTile % 2 * kTileSide), ...);
  }(std::make_integer_sequence<int, 4>());
}

inline void zero_sums() {
  for_each_quarter([](auto tile, int64_t, int64_t) { zero_tile<tile()>(); });
}

inline void load_sums(Tile from) {
  for_each_quarter(
      [&](auto tile, int64_t i, int64_t j) { load_tile<tile()>(from(i, j), stride_bytes(from)); });
}

inline void store_sums(Tile to) {
  for_each_quarter(
      [&](auto tile, int64_t i, int64_t j) { store_tile<tile()>(to(i, j), stride_bytes(to)); });
}

/// Adds 32 x 16 words of `a` times 16 x 32 of `b`. Each load comes as late as it can, because a
/// register is free only once the products that read it have.
template <bool kStreamsB>
void add_step(Rows<const float> a, Rows<const float> b) {
  const auto load_b = [&]<int kTile>(const float* from) {
    kStreamsB ? stream_tile<kTile>(from, stride_bytes(b)) : load_tile<kTile>(from, stride_bytes(b));
  };
  load_tile<4>(a[0], stride_bytes(a));
  load_b.template operator()<6>(b[0]);
  add_tile_product<0, 4, 6>();
  load_b.template operator()<7>(b(0, kTileSide));
  add_tile_product<1, 4, 7>();
  load_tile<5>(a[kTileSide], stride_bytes(a));
  add_tile_product<2, 5, 6>();
  add_tile_product<3, 5, 7>();
}

}  // namespace meshc::kernels::cpu::MESHC_SIMD
