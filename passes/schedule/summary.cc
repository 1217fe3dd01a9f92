#include "passes/schedule/summary.h"

#include <set>

#include "ir/spmd/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// The most that the buffers of `kind` take at one time.
int64_t peakOf(ArrayRef<PlacedBuffer> buffers, BufferKind kind) {
  std::map<int64_t, int64_t> changes;
  for (const PlacedBuffer& buffer : buffers) {
    if (buffer.kind != kind) continue;
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0, peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

int64_t runsPerStep(Operation* op) {
  auto scan = op->getParentOfType<ScanOp>();
  return scan ? scan.getDimension().size * runsPerStep(scan) : 1;
}

}  // namespace

Summary summarize(ProgramOp program) {
  Summary summary;
  for (VariableOp variable : program.getOps<VariableOp>()) {
    if (!variable.getState()) summary.parameters += llvm::product_of(variable.getSizes());
  }
  summary.buffers = placedBuffers(program);
  std::ranges::stable_sort(summary.buffers, std::greater(), &PlacedBuffer::bytes);
  summary.memory = {peakOf(summary.buffers, BufferKind::Parameters),
                    peakOf(summary.buffers, BufferKind::Gradients),
                    peakOf(summary.buffers, BufferKind::Optimizer),
                    peakOf(summary.buffers, BufferKind::Activations), arenaBytes(program)};

  const Layout layout = program.parseLayout();
  program.walk([&](Operation* op) {
    if (!spmd::isCollective(op)) return;
    Summary::Collective call{
        isa<spmd::StartBucketOp>(op) ? "all_reduce" : op->getName().stripDialect().str(),
        layout.namesOf(spmd::axesOf(op))};
    for (const Value sent : op->getOperands()) {
      call.elements += typeOf(sent).getNumElements();
      call.bytes += typeOf(sent).getBytes();
    }
    auto same = std::ranges::find_if(summary.collectives, [&](const Summary::Collective& other) {
      return std::tie(other.kind, other.axes, other.elements, other.bytes) ==
             std::tie(call.kind, call.axes, call.elements, call.bytes);
    });
    if (same == summary.collectives.end()) same = summary.collectives.insert(same, call);
    same->count += runsPerStep(op);
  });
  std::set<Axes> groups;
  program->getParentOp()->walk([&](Operation* op) {
    if (spmd::isCollective(op)) groups.insert(spmd::axesOf(op));
  });
  summary.groups = std::ssize(groups);
  return summary;
}

}  // namespace meshc
