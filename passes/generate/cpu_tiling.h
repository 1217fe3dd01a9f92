#pragma once

#include "ir/loop/ops.h"

namespace meshc {

/// How a CPU divides a kernel. A task is one row if the lanes are columns, and otherwise one tile
/// of the last row dimension.
struct CpuTiling {
  CpuTiling(loop::KernelOp kernel, int64_t registerLanes) {
    // Two registers hide the latency of a sum. A strip down the columns reads whole cache lines.
    const bool walksDownColumns = !kernel.getColumnLanes() && !kernel.getColumns().empty();
    extent = kernel.getColumnLanes() ? kernel.getColumns().back() : kernel.getRows().back();
    lanes =
        std::min<int64_t>(llvm::PowerOf2Ceil(extent), registerLanes * (walksDownColumns ? 4 : 2));
    tile = walksDownColumns ? lanes : kTileElements;
    tilesPerRow = llvm::divideCeil(extent, tile);
    tasks = llvm::product_of(kernel.getRows());
    if (!kernel.getColumnLanes()) tasks = tasks / extent * tilesPerRow;
  }

  static constexpr int64_t kTileElements = 4096;

  /// The size of the index that is spread over the lanes.
  int64_t extent;
  int64_t lanes, tile, tilesPerRow, tasks;
};

}  // namespace meshc
