// Products of 16-bit tiles on tensor cores, by a block of four warps. Operands stream through
// shared memory. Each warp has its own rows of a result, in f32 and in registers.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/grid.cuh"

namespace meshc::kernels::cuda {

inline constexpr int kTensorWarps = 4;
inline constexpr int kTensorThreads = kTensorWarps * kWarpSize;
/// This many neighbouring lanes share the rows of a WarpTile.
inline constexpr int kLanesPerRow = 4;

__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

template <class Float>
__device__ uint32_t narrow_pair(const float* pair) {
  const auto bits = [](auto narrowed) {
    uint32_t word = 0;
    memcpy(&word, &narrowed, sizeof(word));
    return word;
  };
  if constexpr (std::is_same_v<Float, bf16>) {
    return bits(__floats2bfloat162_rn(pair[0], pair[1]));
  } else {
    return bits(__floats2half2_rn(pair[0], pair[1]));
  }
}

/// A lane's entries of a matrix that a warp holds, laid out as `mma` leaves them.
template <int kRows, int kColumns>
struct WarpTile {
  static constexpr int kLaneRows = kRows / 8;
  static constexpr int kLaneColumns = kColumns / kLanesPerRow;

  float at[kLaneRows][kLaneColumns];

  __device__ static int row(int r) { return (8 * r) + (lane_index() / kLanesPerRow); }
  __device__ static int column(int c) {
    return column_offset(c) + (lane_index() % kLanesPerRow * 2);
  }
  /// From a lane's first column.
  __device__ static constexpr int column_offset(int c) { return (c / 2 * 8) + (c % 2); }

  template <class Visit>
  __device__ __forceinline__ static void for_each(Visit visit) {
    unrolled<kLaneColumns>([&](int c) { unrolled<kLaneRows>([&](int r) { visit(r, c); }); });
  }

  __device__ void scale(float factor) {
    for_each([&](int r, int c) { at[r][c] *= factor; });
  }
};

/// Adds to the `n`th run of 16 columns.
template <class Float, int kSteps, class Sum>
__device__ __forceinline__ void add_mma(Sum& sum, int n, const uint32_t (&a)[kSteps][4],
                                        const uint32_t (&b)[4]) {
  unrolled<kSteps>([&](int m) {
    const int r = 2 * m;
    const int c = 4 * n;
    mma<Float>(&sum.at[r][c], &sum.at[r + 1][c], a[m], &b[0]);
    mma<Float>(&sum.at[r][c + 2], &sum.at[r + 1][c + 2], a[m], &b[2]);
  });
}

/// Eight elements: what one copy moves, and a row of one of `load_matrices`' matrices.
struct alignas(16) Chunk {
  uint32_t pairs[4];
};

/// Rows in shared memory.
template <class Float, int kRows, int kDepth>
class alignas(128) OperandTile {
 public:
  /// Starts copying rows of a matrix of `length` rows, from row `first` on. Those it lacks are
  /// zero, and so is what lies past `columns`, a multiple of 8.
  __device__ void fetch(const Float* matrix, int64_t stride, int first, int length,
                        int columns = kDepth) {
    for_own_chunks(matrix, stride, first, length, columns,
                   [](Chunk& own, const Float* from, bool present) {
                     copy_async(&own, reinterpret_cast<const Chunk*>(from), present);
                   });
  }

  /// The same from `find(row, column)`, which is null for a chunk of zeros. That names `any`
  /// instead.
  template <class Find>
  __device__ __forceinline__ void fetch_each(const Float* any, Find find) {
    static_assert(kChunks % kSpan == 0);
    const int row = thread_index() / kSpan;
    const int chunk = thread_index() % kSpan;
    unrolled<kRows / kBand>([&](int i) {
      unrolled<kChunks / kSpan>([&](int span) {
        const Float* from = find((i * kBand) + row, 8 * ((span * kSpan) + chunk));
        copy_async(&at(i * kBand, row, chunk) + (span * kSpan),
                   reinterpret_cast<const Chunk*>(from == nullptr ? any : from), from != nullptr);
      });
    });
  }

  /// Writes the warps' results to such rows, by way of this tile, which must be idle.
  __device__ void store(const WarpTile<kRows / kTensorWarps, kDepth>& result, Float* matrix,
                        int64_t stride, int first, int length) {
    const int lane = lane_index();
    unrolled<kRows / kTensorWarps / 8>([&](int r) {
      const int band = (warp_index() * (kRows / kTensorWarps)) + (8 * r);
      unrolled<kChunks>([&](int chunk) {
        at(band, lane / kLanesPerRow, chunk).pairs[lane % kLanesPerRow] =
            narrow_pair<Float>(&result.at[r][2 * chunk]);
      });
    });
    __syncthreads();
    for_own_chunks(matrix, stride, first, length, kDepth,
                   [](const Chunk& own, Float* to, bool present) {
                     if (present) *reinterpret_cast<Chunk*>(to) = own;
                   });
  }

  /// This warp's quarter of the rows, times the transpose of `other`.
  template <int kColumns>
  __device__ __forceinline__ WarpTile<kRows / kTensorWarps, kColumns> times_transposed(
      OperandTile<Float, kColumns, kDepth>& other) {
    constexpr int kSteps = kRows / kTensorWarps / 16;
    const int lane = lane_index();
    const int first = warp_index() * (kRows / kTensorWarps);
    WarpTile<kRows / kTensorWarps, kColumns> sum{};
    unrolled<kDepth / 16>([&](int k) {
      uint32_t a[kSteps][4];
      unrolled<kSteps>([&](int m) {
        load_matrices<false>(a[m], &at(first + (16 * m), lane % 16, (2 * k) + (lane / 16)));
      });
      unrolled<kColumns / 16>([&](int n) {
        uint32_t b[4];
        load_matrices<false>(
            b, &other.at(16 * n, (lane / 16 * 8) + (lane % 8), (2 * k) + (lane / 8 % 2)));
        add_mma<Float>(sum, n, a, b);
      });
    });
    return sum;
  }

  /// Adds `weights`, rounded to 16 bits, times this tile to `sum`.
  template <int kWarpRows>
  __device__ __forceinline__ void add_weighted(const WarpTile<kWarpRows, kRows>& weights,
                                               WarpTile<kWarpRows, kDepth>& sum) {
    const int lane = lane_index();
    unrolled<kRows / 16>([&](int k) {
      uint32_t a[kWarpRows / 16][4];
      unrolled<kWarpRows / 16>([&](int m) {
        unrolled<4>([&](int i) {
          a[m][i] = narrow_pair<Float>(&weights.at[(2 * m) + (i % 2)][(4 * k) + (i / 2 * 2)]);
        });
      });
      unrolled<kDepth / 16>([&](int n) {
        uint32_t b[4];
        load_matrices<true>(b, &at(16 * k, lane % 16, (2 * n) + (lane / 16)));
        add_mma<Float>(sum, n, a, b);
      });
    });
  }

  /// A chunk of row `band + row`, where `band` is a multiple of 8. Each row has its chunks in
  /// another order, so that one chunk of eight successive rows covers all 32 banks.
  __device__ Chunk& at(int band, int row, int chunk) {
    const int order = row % 8 / (8 / kSwizzled);
    // In two steps, so that the second stays a constant offset of the instruction.
    Chunk* swizzled = &chunks_[(row * kChunks) + ((chunk % kSwizzled) ^ order)];
    return swizzled[(band * kChunks) + (chunk / kSwizzled * kSwizzled)];
  }

 private:
  static constexpr int kChunks = kDepth / 8;
  /// Chunks are reordered within runs of this many. That many of eight successive rows start in
  /// the same bank.
  static constexpr int kSwizzled = std::gcd(kChunks, 8);
  /// The block copies this many chunks of `kBand` rows at once.
  static constexpr int kSpan = kChunks <= 4 ? 4 : 8;
  static constexpr int kBand = kTensorThreads / kSpan;
  static_assert(kDepth % 16 == 0 && kRows % kBand == 0);

  /// Calls `visit(chunk, its place in the matrix, whether the matrix has it)` for the chunks
  /// that this thread copies.
  template <class Element, class Visit>
  __device__ __forceinline__ void for_own_chunks(Element* matrix, int64_t stride, int first,
                                                 int length, int columns, Visit visit) {
    const int row = thread_index() / kSpan;
    const int chunk = thread_index() % kSpan;
    Element* own = matrix + ((first + row) * stride) + (8 * chunk);
    unrolled<kRows / kBand>([&](int i) {
      unrolled<(kChunks + kSpan - 1) / kSpan>([&](int span) {
        const int skipped = span * kSpan;
        if (skipped + chunk >= kChunks) return;
        visit((&at(i * kBand, row, chunk))[skipped], own + (stride * i * kBand) + (8 * skipped),
              i * kBand < length - first - row &&
                  (columns == kDepth || 8 * (skipped + chunk) < columns));
      });
    });
  }

  Chunk chunks_[kRows * kChunks];
};

/// Calls `use(stage, first)` for each step from `begin` to `end`, while the copies that
/// `fetch(stage, first)` started for the next step are under way. Copies started before the call
/// have arrived by the first `use`, and afterwards all shared memory is idle.
template <int kStep, class Stage, class Index, class Fetch, class Use>
__device__ __forceinline__ void stream_through(Stage (&stages)[2], int begin, Index end,
                                               Fetch fetch, Use use) {
  if (begin < end) fetch(stages[0], begin);
  int stage = 0;
#pragma unroll 1
  for (Index first = begin;; first += kStep, stage ^= 1) {
    wait_for_copies();
    __syncthreads();
    if (first >= end) return;
    if (first + kStep < end) fetch(stages[stage ^ 1], first + kStep);
    use(stages[stage], first);
  }
}

/// Starts a kernel whose blocks have a `Memory` as their dynamic shared memory.
template <class Memory, class Kernel, class... Arguments>
[[nodiscard]] cudaError_t launch_tensor_blocks(Kernel kernel, int64_t blocks, cudaStream_t stream,
                                               const Arguments&... arguments) {
  static_assert(sizeof(Memory) <= size_t{99} << 10, "the most that sm_86 gives to a block");
  if (blocks == 0) return cudaSuccess;
  if (blocks > std::numeric_limits<int32_t>::max()) return cudaErrorInvalidConfiguration;
  if (const cudaError_t status = allow_shared(kernel, sizeof(Memory))) return status;
  return launch_with_shared(kernel, static_cast<unsigned>(blocks), kTensorThreads, sizeof(Memory),
                            stream, arguments...);
}

}  // namespace meshc::kernels::cuda
