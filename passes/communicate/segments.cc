#include "passes/communicate/segments.h"

#include "passes/common/dependencies.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

int32_t firstEvenFrom(int32_t segment) { return segment + segment % 2; }

}  // namespace

/// An op runs as early as its operands allow.
Segments::Segments(ArrayRef<Operation*> loopOps, const Layout& layout) {
  DenseMap<uint64_t, int32_t> forwardSegments;
  for (Operation* op : loopOps) {
    if (stageAxesOf(op, layout).empty()) continue;
    auto scan = cast<ScanOp>(op);
    if (forwardSegments.try_emplace(scan.getId(), 2 * shape.stacks + 1).second) ++shape.stacks;
    shape.hasBackward |= scan.getAdjoint();
  }
  segments.resize(shape.segments());
  // What is costly runs once, just before the first stack that needs it.
  DenseMap<Operation*, int32_t> costly;
  for (Operation* op : loopOps) {
    if (stageAxesOf(op, layout).empty() || cast<ScanOp>(op).getAdjoint()) continue;
    for (Operation* source : withDependencies(op)) {
      if (!isa<LibraryCall, ScanOp>(source)) continue;
      costly.try_emplace(source, forwardSegments[cast<ScanOp>(op).getId()] - 1);
    }
  }
  for (Operation* op : loopOps) {
    int32_t home = costly.lookup_or(op, kAnywhere);
    if (!stageAxesOf(op, layout).empty()) {
      auto scan = cast<ScanOp>(op);
      home = forwardSegments[scan.getId()];
      if (scan.getAdjoint()) home = shape.mirrorOf(home);
      segments[home].scan = scan;
    } else {
      for (const Value read : readsOf(op)) {
        const int32_t source = homes.lookup_or(read.getDefiningOp(), kAnywhere);
        if (source != kAnywhere) home = std::max(home, firstEvenFrom(source));
      }
    }
    homes[op] = home;
  }
  for (int32_t segment = 1; segment < shape.segments(); segment += 2) {
    ScanOp scan = segments[segment].scan;
    if (!scan) continue;
    segments[segment].ops.insert(scan);
    for (const Value init : scan.getInits()) require(init, segment - 1);
    for (const Value stack : scan.getStacks()) require(stack, segment);
    for (const Value capture : capturesOf(scan)) require(capture, segment);
  }
}

int32_t Segments::require(Value value) {
  const int32_t home = homes.lookup_or(value.getDefiningOp(), kAnywhere);
  int32_t segment = stackedInto(value) != nullptr ? home : firstEvenFrom(home);
  if (home == kAnywhere) segment = shape.turningSegment();
  require(value, segment);
  return segment;
}

void Segments::require(Value value, int32_t segment) {
  for (SmallVector<std::pair<Value, int32_t>> pending{{value, segment}}; !pending.empty();) {
    const auto [needed, at] = pending.pop_back_val();
    Operation* op = needed.getDefiningOp();
    if (!homes.contains(op)) continue;
    const int32_t home = homes[op];
    if (home == kAnywhere || home == at) {
      if (!segments[at].ops.insert(op).second) continue;
      for (const Value read : readsOf(op)) pending.emplace_back(read, at);
    } else if (at > shape.turningSegment() && home <= shape.mirrorOf(at)) {
      segments[shape.mirrorOf(at)].kept.insert(needed);
      pending.emplace_back(needed, shape.mirrorOf(at));
    } else if (const int32_t carrier = spmd::carrierOf(at); home != carrier) {
      segments[carrier].passed.insert(needed);
      pending.emplace_back(needed, carrier - 1);
    }
  }
}

}  // namespace meshc
