#pragma once

#include "ir/loop/ops.h"

namespace meshc {

/// Threads, and the bytes that one of them moves at once.
inline constexpr int64_t kWarp = 32;

/// How a GPU divides a kernel. A thread takes `lanes` neighbours in memory at a time, which are
/// columns of one row or else rows. A team of threads shares a task: that row, or those rows.
/// In a kernel that divides its rows, a task is a part: every `tasks`-th row.
struct CudaTiling {
  explicit CudaTiling(loop::KernelOp kernel);

  int64_t threads() const { return teamSize * teamsPerBlock; }
  int64_t blocks() const { return llvm::divideCeilSigned(tasks, teamsPerBlock); }

  int64_t lanes, tasks;
  /// A team's threads are neighbours if the lanes are columns, and otherwise the teams' are.
  int64_t teamSize = 1, teamsPerBlock;
};

}  // namespace meshc
