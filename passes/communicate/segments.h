// Divides the work of a microbatch into the segments of `ir/spmd/timetable.h`.
#pragma once

#include "ir/named/ops.h"
#include "ir/spmd/timetable.h"

namespace meshc {

struct Segment {
  /// Of the program's top level, in no order. A cheap one that needs no stack may be in several.
  llvm::DenseSet<mlir::Operation*> ops;
  /// If the segment is odd: its scan, unless no gradient needs one.
  named::ScanOp scan;
  /// Between stages travels what the scan carries, and then these, which only pass through.
  llvm::SetVector<mlir::Value> passed;
  /// If it runs forward: what it keeps for its mirror.
  llvm::SetVector<mlir::Value> kept;
};

class Segments {
 public:
  /// `loopOps` are in program order. Unless `layout` splits a scan among them, there is one
  /// segment.
  Segments(llvm::ArrayRef<mlir::Operation*> loopOps, const Layout& layout);

  /// Makes `value` available, and gives the segment in which it is best used. A stack of results
  /// is used in its own scan's.
  int32_t require(mlir::Value value);

  Segment& operator[](int32_t segment) { return segments[segment]; }
  /// Its numbers of stacks and directions are set; the others are the caller's.
  spmd::PipelineShape shape{};

 private:
  void require(mlir::Value value, int32_t segment);

  /// Each loop op's own segment, or kAnywhere if any can compute it.
  static constexpr int32_t kAnywhere = -1;
  llvm::DenseMap<mlir::Operation*, int32_t> homes;
  std::vector<Segment> segments;
};

}  // namespace meshc
