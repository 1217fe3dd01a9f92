// One block's tile of a product whose sizes only the GPU knows, so that no library can run it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/tiles.cuh"
#include "kernels/cuda/warp_tiles.cuh"

namespace meshc::kernels::cuda {

/// In f32, for any strides.
template <class Float>
struct GeneralBlock {
  static constexpr int kSide = kTile, kThreads = kTileThreads;
  using Memory = TileMemory;

  /// Calls `write(row, column, sum)` for the entries of a b within `extent`.
  template <class Write>
  __device__ static void run(Memory& memory, Matrix<const Float> a, Matrix<const Float> b,
                             Extent extent, int length, Write write) {
    const Patch sum = multiply(memory, a, b, extent, length);
    for_each_entry([&](int r, int c) {
      const int row = patch_row() + r, column = patch_column() + c;
      if (row < extent.rows && column < extent.columns) write(row, column, sum.at[r][c]);
    });
  }
};

/// On tensor cores. An operand that is `Deep` has stride 1 along the sum, and any other across it.
/// That side's length, the other stride and the address are multiples of 16 bytes.
template <class Float, bool kIsADeep, bool kIsBDeep>
struct TensorBlock {
  static constexpr int kSide = 128, kThreads = kTensorThreads, kStep = 32;
  template <bool kIsDeep>
  using Tile = std::conditional_t<kIsDeep, OperandTile<Float, kSide, kStep>,
                                  OperandTile<Float, kStep, kSide>>;
  struct Stage {
    Tile<kIsADeep> a;
    Tile<kIsBDeep> b;
  };
  struct Memory {
    Stage stages[2];
  };
  using Sum = WarpTile<kSide / kTensorWarps, kSide>;

  template <class Write>
  __device__ static void run(Memory& memory, Matrix<const Float> a, Matrix<const Float> b,
                             Extent extent, int length, Write write) {
    Sum sum{};
    stream_through<kStep>(
        memory.stages, 0, length,
        [&](Stage& stage, int first) {
          fetch<kIsADeep>(stage.a, a, extent.rows, first, length);
          fetch<kIsBDeep>(stage.b, b.transposed(), extent.columns, first, length);
        },
        [&](Stage& stage, int /*first*/) {
          if (warp_row() < extent.rows)
            unrolled<kStep / 16>([&](int k) { accumulate(stage, k, sum); });
        });
    Sum::for_each([&](int r, int c) {
      const int row = warp_row() + Sum::row(r), column = Sum::column(c);
      if (row < extent.rows && column < extent.columns) write(row, column, sum.at[r][c]);
    });
  }

 private:
  static constexpr int kWarpSteps = kSide / kTensorWarps / 16;

  __device__ static int warp_row() { return warp_index() * (kSide / kTensorWarps); }

  /// `from` has a row for each of the result's `lines`.
  template <bool kIsDeep>
  __device__ static void fetch(Tile<kIsDeep>& tile, Matrix<const Float> from, int lines, int first,
                               int length) {
    if constexpr (kIsDeep) {
      tile.fetch(from.data + first, from.row_stride, 0, lines, length - first);
    } else {
      tile.fetch(from.data, from.column_stride, first, length, lines);
    }
  }

  /// Loads 16 lines by 16 terms as four matrices, of which this lane addresses the one that is
  /// `line_half` and `term_half` along.
  template <bool kIsDeep>
  __device__ __forceinline__ static void load(uint32_t (&to)[4], Tile<kIsDeep>& tile, int line,
                                              int k, int line_half, int term_half) {
    const int row = lane_index() % 8;
    if constexpr (kIsDeep) {
      load_matrices<false>(to, &tile.at(line, (8 * line_half) + row, (2 * k) + term_half));
    } else {
      load_matrices<true>(to, &tile.at(16 * k, (8 * term_half) + row, (line / 8) + line_half));
    }
  }

  __device__ __forceinline__ static void accumulate(Stage& stage, int k, Sum& sum) {
    const int fast = lane_index() / 8 % 2, slow = lane_index() / 16;
    uint32_t a[kWarpSteps][4];
    unrolled<kWarpSteps>(
        [&](int m) { load<kIsADeep>(a[m], stage.a, warp_row() + (16 * m), k, fast, slow); });
    unrolled<kSide / 16>([&](int n) {
      uint32_t b[4];
      load<kIsBDeep>(b, stage.b, 16 * n, k, slow, fast);
      add_mma<Float>(sum, n, a, b);
    });
  }
};

}  // namespace meshc::kernels::cuda
