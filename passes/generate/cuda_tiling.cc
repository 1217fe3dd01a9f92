#include "passes/generate/cuda_tiling.h"

#include <numeric>

using namespace mlir;

namespace meshc {
namespace {

/// Threads that work alone form smaller blocks, if there would be too few for every SM.
constexpr int64_t kBlock = 256, kSmallestBlock = 64, kEnoughBlocks = 160;
/// A row's team is large enough for this many turns, up to a size that leaves each 128 registers.
constexpr int64_t kTurnsAlongRow = 4, kLargestRowTeam = 512, kBlockOfShortRows = 128;
/// Each turn has its own registers for the sums over rows.
constexpr int64_t kTurnsWithSums = 1;
/// Teams down the columns grow until the GPU has enough threads. Four of them fill a cache line.
constexpr int64_t kEnoughThreads = 1 << 17, kTurnsDownColumn = 8, kLargestColumnTeam = kBlock / 4;

int64_t powerOfTwoFrom(int64_t count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(count)); }

/// Enough that floats of either size move 16 bytes at a time.
int64_t lanesOf(loop::KernelOp kernel) {
  const bool hasNarrow = llvm::any_of(kernel.getBuffers(), [](Value buffer) {
    return cast<MemRefType>(buffer.getType()).getElementTypeBitWidth() == 16;
  });
  const int64_t extent = (kernel.getColumnLanes() ? kernel.getColumns() : kernel.getRows()).back();
  return std::gcd(extent, hasNarrow ? 8 : 4);
}

}  // namespace

CudaTiling::CudaTiling(loop::KernelOp kernel)
    : lanes(lanesOf(kernel)), tasks(llvm::product_of(kernel.getRows())) {
  int64_t columns = llvm::product_of(kernel.getColumns());
  const auto parts = static_cast<int64_t>(kernel.getParts());
  if (kernel.dividesRows()) tasks = parts;
  if (kernel.getColumnLanes()) {
    const int64_t packs = powerOfTwoFrom(columns / lanes);
    const int64_t turns = kernel.dividesRows() ? kTurnsWithSums : kTurnsAlongRow;
    teamSize = std::clamp(packs / turns, std::min(packs, kWarp), kLargestRowTeam);
    // Every lane of a warp takes part in its shuffles, so all or none must have a row.
    while (tasks * teamSize % kWarp != 0) teamSize *= 2;
    teamsPerBlock = teamSize > kWarp ? 1 : std::min(kBlockOfShortRows / teamSize, tasks);
    return;
  }
  tasks /= lanes;
  columns = llvm::divideCeilSigned(columns, parts);
  while (teamSize < kLargestColumnTeam && teamSize * tasks < kEnoughThreads &&
         teamSize * 2 * kTurnsDownColumn <= columns) {
    teamSize *= 2;
  }
  int64_t block = kBlock;
  while (block > kSmallestBlock && tasks < block * kEnoughBlocks) block /= 2;
  teamsPerBlock = teamSize > 1 ? kBlock / teamSize : std::min(block, tasks);
}

}  // namespace meshc
