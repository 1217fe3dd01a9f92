// The launches of a scatter, which depend on its shape alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/shapes.h"

namespace meshc::kernels::cuda {

inline constexpr int kScatterThreads = 128;
/// The updates that one thread adds up.
inline constexpr int kScatterRun = 16;
/// Of an update's number within its pass.
inline constexpr int kScatterSourceBits = 24;

/// Successive tokens, counted through all groups, that are sorted and added together.
struct ScatterPass {
  /// One launch. The first level adds the updates, and each later one what the last carried over.
  struct Level {
    int count;
    int64_t blocks;
  };

  int64_t first;
  int count;
  int64_t sort_blocks;  ///< Of each of the sort's launches.
  std::vector<Level> levels;
};

/// Each run but the first may continue a row of the run before it.
constexpr int carry_count(int count) { return (count - 1) / kScatterRun; }

/// A token takes two keys for the sort. The carries of all levels are a geometric series, of under
/// 1 / (kScatterRun - 1) rows a token. A single run has none, so it fits at any width.
inline int64_t tokens_per_pass(int64_t width, int64_t workspace_bytes) {
  constexpr int64_t kTokens = kScatterRun - 1;
  const int64_t bytes = (kTokens * 2 * int64_t{sizeof(SortKey)}) + (width * int64_t{sizeof(float)});
  return std::clamp<int64_t>(workspace_bytes / bytes * kTokens, kScatterRun,
                             int64_t{1} << kScatterSourceBits);
}

inline std::vector<ScatterPass> plan_scatter(const Scatter& shape, int64_t workspace_bytes) {
  std::vector<ScatterPass> passes;
  if (shape.width == 0) return passes;
  const int64_t tokens = shape.groups * shape.tokens;
  const int64_t step = tokens_per_pass(shape.width, workspace_bytes);
  for (int64_t first = 0; first < tokens; first += step) {
    const auto count = static_cast<int>(std::min(step, tokens - first));
    ScatterPass& pass = passes.emplace_back(ScatterPass{first, count, sort_grid(count).blocks, {}});
    for (int left = count; left > 0; left = carry_count(left)) {
      const int64_t threads = divide_up(left, kScatterRun) * shape.width;
      pass.levels.push_back({left, divide_up(threads, kScatterThreads)});
    }
  }
  return passes;
}

}  // namespace meshc::kernels::cuda
