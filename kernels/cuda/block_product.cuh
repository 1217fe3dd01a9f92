// One block's tile of a product that no library can run: only the GPU knows its sizes, or its
// factors are looked up. A lookup takes a line of the tile and a term of the sum, and gives the
// entry's address, or null for a zero.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/tiles.cuh"
#include "kernels/cuda/warp_tiles.cuh"

namespace meshc::kernels::cuda {

template <class Write>
__device__ void write_patch(const Patch& sum, Extent extent, Write write) {
  for_each_entry([&](int r, int c) {
    const int row = patch_row() + r, column = patch_column() + c;
    if (row < extent.rows && column < extent.columns) write(row, column, sum.at[r][c]);
  });
}

/// In f32, for any strides.
template <class Float>
struct GeneralBlock {
  static constexpr int kSide = kTile, kThreads = kTileThreads;
  using Memory = TileMemory;

  /// Calls `write(row, column, sum)` for the entries of a b within `extent`.
  template <class Write>
  __device__ static void run(Memory& memory, Matrix<const Float> a, Matrix<const Float> b,
                             Extent extent, int length, Write write) {
    write_patch(multiply(memory, a, b, extent, length), extent, write);
  }
};

/// The same for factors that are looked up. The entries of b lie side by side along its lines, and
/// so do those of a, unless it is deep.
template <class Float, bool kIsADeep>
struct GeneralLookupBlock {
  static constexpr int kSide = kTile, kThreads = kTileThreads;
  using Memory = TileMemory;

  template <class LookUpA, class LookUpB, class Write>
  __device__ static void run_looking_up(Memory& memory, LookUpA a, LookUpB b, const Float* /*any*/,
                                        Extent extent, int64_t length, Write write) {
    Patch sum{};
    for (int64_t first = 0; first < length; first += kTile) {
      const int inner = tile_size(first, length);
      __syncthreads();
      stage_entries(memory.left, !kIsADeep, {inner, extent.rows},
                    [&](int term, int line) { return entry(a(line, first + term)); });
      stage_entries(memory.right, true, {inner, extent.columns},
                    [&](int term, int line) { return entry(b(line, first + term)); });
      add_staged_product(memory, extent, inner, sum);
    }
    write_patch(sum, extent, write);
  }

 private:
  __device__ static float entry(const Float* at) { return at == nullptr ? 0.0F : widen(*at); }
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
    run_steps(memory, extent, length, write, [&](Stage& stage, int first) {
      fetch<kIsADeep>(stage.a, a, extent.rows, first, length);
      fetch<kIsBDeep>(stage.b, b.transposed(), extent.columns, first, length);
    });
  }

  /// Each lookup stands for 16 bytes. `any` is an aligned address, for the copies that read
  /// nothing.
  template <class LookUpA, class LookUpB, class Write>
  __device__ static void run_looking_up(Memory& memory, LookUpA a, LookUpB b, const Float* any,
                                        Extent extent, int64_t length, Write write) {
    run_steps(memory, extent, length, write, [&](Stage& stage, int64_t first) {
      look_up<kIsADeep>(stage.a, a, any, extent.rows, first, length);
      look_up<kIsBDeep>(stage.b, b, any, extent.columns, first, length);
    });
  }

 private:
  static constexpr int kWarpSteps = kSide / kTensorWarps / 16;

  template <class Index, class Write, class Fetch>
  __device__ __forceinline__ static void run_steps(Memory& memory, Extent extent, Index length,
                                                   Write write, Fetch fetch_step) {
    Sum sum{};
    stream_through<kStep>(memory.stages, 0, length, fetch_step, [&](Stage& stage, Index /*first*/) {
      if (warp_row() < extent.rows) unrolled<kStep / 16>([&](int k) { accumulate(stage, k, sum); });
    });
    Sum::for_each([&](int r, int c) {
      const int row = warp_row() + Sum::row(r), column = Sum::column(c);
      if (row < extent.rows && column < extent.columns) write(row, column, sum.at[r][c]);
    });
  }

  template <bool kIsDeep, class LookUp>
  __device__ static void look_up(Tile<kIsDeep>& tile, LookUp find, const Float* any, int lines,
                                 int64_t first, int64_t length) {
    tile.fetch_each(any, [&](int row, int column) -> const Float* {
      const int line = kIsDeep ? row : column;
      const int64_t term = first + (kIsDeep ? column : row);
      return line < lines && term < length ? find(line, term) : nullptr;
    });
  }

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
