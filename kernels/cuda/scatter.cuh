// Scatter-add with no atomics. The updates are sorted by row and cut into short runs, and a thread
// adds up one column of one run, so no id is slower than another. The run in which a row starts
// adds to the table. Later runs of that row carry their sums over to the next level, a smaller
// scatter that is sorted already. The order of additions follows from the shape and the ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/scatter_plan.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

/// An update's key has its row, counted through all groups, above the number of its source.
struct UpdateKey {
  static constexpr int64_t kNoRow = (int64_t{1} << (64 - kScatterSourceBits)) - 1;

  __device__ static SortKey of(int64_t row, int source) {
    return (static_cast<SortKey>(row) << kScatterSourceBits) | source;
  }
  __device__ static int64_t row(SortKey key) {
    return static_cast<int64_t>(key >> kScatterSourceBits);
  }
  __device__ static int source(SortKey key) {
    return static_cast<int>(key % (SortKey{1} << kScatterSourceBits));
  }
};

/// The keys of a pass.
struct TokenKeys {
  Scatter shape;
  const int32_t* ids;
  int64_t first;

  __device__ SortKey operator()(int source) const {
    const int64_t token = first + source;
    const int32_t id = ids[token];
    const int64_t row = (token / shape.tokens * shape.rows) + id;
    return UpdateKey::of(id >= 0 && id < shape.rows ? row : UpdateKey::kNoRow, source);
  }
};

/// The keys of each row are neighbours in `keys`, and name rows of `updates`.
template <int kRun>
__global__ void __launch_bounds__(kScatterThreads)
    scatter_runs_kernel(const SortKey* keys, const float* updates, int count, int64_t width,
                        float* table, SortKey* carry_keys, float* carries) {
  constexpr int64_t kNoRow = UpdateKey::kNoRow;
  int64_t position = (int64_t{blockIdx.x} * kScatterThreads) + thread_index();
  const int64_t column = take_index(position, width);
  if (position * kRun >= count) return;
  const auto run = static_cast<int>(position);
  const int first = run * kRun;

  int64_t rows[kRun];
  float sums[kRun];
  unrolled<kRun>([&](int i) {
    const SortKey key = first + i < count ? keys[first + i] : UpdateKey::of(kNoRow, 0);
    rows[i] = UpdateKey::row(key);
    sums[i] = rows[i] != kNoRow ? updates[(UpdateKey::source(key) * width) + column] : 0.0F;
  });
  // Each row's sum gathers in its first entry, and its other entries drop out.
  unrolled<kRun - 1>([&](int from_end) {
    const int i = kRun - 1 - from_end;
    if (rows[i] != rows[i - 1]) return;
    sums[i - 1] += sums[i];
    rows[i] = kNoRow;
  });
  if (run > 0) {
    const int carry = run - 1;
    const bool continues = rows[0] != kNoRow && rows[0] == UpdateKey::row(keys[first - 1]);
    if (column == 0) carry_keys[carry] = UpdateKey::of(continues ? rows[0] : kNoRow, carry);
    if (continues) {
      carries[(carry * width) + column] = sums[0];
      rows[0] = kNoRow;
    }
  }
  // All loads precede the first store, so that they are in flight together.
  float entries[kRun];
  unrolled<kRun>(
      [&](int i) { entries[i] = rows[i] != kNoRow ? table[(rows[i] * width) + column] : 0.0F; });
  unrolled<kRun>([&](int i) {
    if (rows[i] != kNoRow) table[(rows[i] * width) + column] = entries[i] + sums[i];
  });
}

/// `workspace` must hold the keys of one run twice. With less than all tokens need, it takes
/// several passes, so its size too decides the order of additions.
[[nodiscard]] inline cudaError_t scatter(const Scatter& shape, const int32_t* ids,
                                         const float* updates, float* table,
                                         std::span<std::byte> workspace, cudaStream_t stream) {
  if (workspace.size() < sizeof(SortKey) * 2 * kScatterRun) return cudaErrorInvalidValue;
  for (const ScatterPass& pass : plan_scatter(shape, std::ssize(workspace))) {
    auto* const start = reinterpret_cast<SortKey*>(workspace.data());
    KeyBuffers keys{start, start + pass.count};
    auto* carries = reinterpret_cast<float*>(keys.spare + pass.count);
    const TokenKeys token_keys{shape, ids, pass.first};
    if (const cudaError_t status = sort_keys(token_keys, pass.count, keys, stream)) return status;
    const float* terms = updates + (pass.first * shape.width);
    for (const ScatterPass::Level& level : pass.levels) {
      const cudaError_t status =
          launch_grid(scatter_runs_kernel<kScatterRun>, {level.blocks, kScatterThreads}, stream,
                      keys.current, terms, level.count, shape.width, table, keys.spare, carries);
      if (status != cudaSuccess) return status;
      keys.flip();
      terms = carries;
      carries += carry_count(level.count) * shape.width;
    }
  }
  return cudaSuccess;
}

}  // namespace meshc::kernels::cuda
