// Runs a scheduled step on paper.
#pragma once

#include <map>

#include "ir/spmd/timetable.h"
#include "tools/estimate/work.h"

namespace meshc {

/// Seconds of one step, on the stage that computes the longest. The parts add up to `step`.
struct StepTimes {
  double step = 0, compute = 0;
  /// What computing does not hide.
  double communication = 0;
  /// Waiting for other stages.
  double bubble = 0;
};

/// When everything happens, in seconds.
struct Timeline {
  /// An exchange may overlap computing. A loop over microbatches is one interval, of its op.
  struct Interval {
    enum class Track : uint8_t { Compute, Exchange };
    Track track;
    mlir::Operation* op;
    double begin, end;
  };
  /// Of a send or a receive, only the part that its stage waits for.
  struct TimedTurn {
    spmd::Turn turn;
    double begin, end;
  };
  struct Loop {
    /// The ops of one run of each segment's task, from that run's start.
    std::map<int32_t, std::vector<Interval>> segments;
    /// From the step's start. Without a pipeline there is one stage.
    std::vector<std::vector<TimedTurn>> stages;
  };

  std::vector<Interval> step;
  llvm::DenseMap<mlir::Operation*, Loop> loops;
};

StepTimes simulate(named::FunctionOp scheduled, const Hardware& hardware,
                   Timeline* timeline = nullptr);

}  // namespace meshc
