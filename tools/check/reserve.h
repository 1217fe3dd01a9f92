// What a GPU needs beside the arena.
#pragma once

#include "passes/schedule/summary.h"
#include "tools/estimate/hardware.h"

namespace meshc {

/// Of `hardware`, only the number of GPUs on a node counts.
int64_t cudaReserve(const Summary& summary, const Extents& mesh, const Hardware& hardware);

}  // namespace meshc
