#include "passes/schedule/summary.h"

#include <set>

#include "ir/spmd/pipeline.h"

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

/// Counts the exchanges of one stage's step.
class Traffic {
 public:
  Traffic(ProgramOp program, size_t stage) : layout(program.parseLayout()), stage(stage) {
    count(*program.getBody(), 1);
  }

  int64_t bytes() const {
    int64_t total = 0;
    for (const Summary::Collective& call : calls) total += call.bytes * call.count;
    return total;
  }

  std::vector<Summary::Collective> calls;

 private:
  void count(Block& block, int64_t runs) {
    for (Operation& op : block) {
      if (auto scan = dyn_cast<ScanOp>(op)) {
        count(*scan.getBody(), runs * scan.getDimension().size);
      } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
        count(pipeline);
      } else if (isa<spmd::GatherAheadOp>(op)) {
        for (const Value slice : op.getOperands()) add("all_gather", &op, slice, runs);
      } else if (spmd::isCollective(&op)) {
        add(isa<spmd::StartBucketOp>(op) ? "all_reduce" : op.getName().stripDialect(), &op,
            op.getOperands(), runs);
      }
    }
  }

  void count(spmd::PipelineOp pipeline) {
    std::map<int64_t, std::array<int64_t, 3>> turns;
    if (pipeline.getAxes().empty()) {
      turns[0][spmd::Turn::Run] = pipeline.getMicrobatchesAttr().getInt();
    } else {
      for (const spmd::Turn& turn : pipeline.getTurns(stage)) ++turns[turn.segment][turn.verb];
    }
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      const auto [runs, sends, receives] = turns[task.getSegmentAttr().getInt()];
      count(*task.getBody(), runs);
      for (const Value part : task.getParts(spmd::Index::mail)) {
        add("send", pipeline, part, sends);
        add("recv", pipeline, part, receives);
      }
    }
  }

  void add(StringRef kind, Operation* op, ValueRange tensors, int64_t runs) {
    if (runs == 0) return;
    Summary::Collective call{kind.str(), layout.namesOf(spmd::axesOf(op))};
    for (const Value sent : tensors) {
      call.elements += typeOf(sent).getNumElements();
      call.bytes += typeOf(sent).getBytes();
    }
    auto same = std::ranges::find_if(calls, [&](const Summary::Collective& other) {
      return std::tie(other.kind, other.axes, other.elements, other.bytes) ==
             std::tie(call.kind, call.axes, call.elements, call.bytes);
    });
    if (same == calls.end()) same = calls.insert(same, call);
    same->count += runs;
  }

  Layout layout;
  size_t stage;
};

/// All stages between the first and the last exchange alike.
std::vector<Summary::Collective> callsOfBusiestStage(ProgramOp program) {
  Traffic busiest(program, 0);
  for (spmd::PipelineOp pipeline : program.getOps<spmd::PipelineOp>()) {
    if (pipeline.getAxes().empty()) continue;
    for (const size_t stage : {size_t{1}, pipeline.getNumStages() - 1}) {
      if (Traffic other(program, stage); other.bytes() > busiest.bytes()) busiest = other;
    }
  }
  return busiest.calls;
}

std::vector<Summary::Group> groupsOf(ProgramOp program) {
  const Layout layout = program.parseLayout();
  // How far along its group each direct peer lies. A transposition's partner counts as 0.
  std::map<Axes, std::set<int64_t>> distances;
  std::set<Axes> withAllToAll;
  program->getParentOp()->walk([&](Operation* op) {
    if (!spmd::isCollective(op) && !isa<spmd::PipelineOp>(op)) return;
    const Axes axes = spmd::axesOf(op);
    if (axes.empty()) return;
    std::set<int64_t>& peers = distances[axes];
    if (isa<spmd::AllToAllOp>(op)) withAllToAll.insert(axes);
    if (isa<spmd::PipelineOp>(op)) peers.insert({-1, 1});
    if (auto permute = dyn_cast<spmd::PermuteOp>(op)) {
      const int64_t shift = permute.getTranspose() ? 0 : permute.getShiftAttr().getInt();
      peers.insert({-shift, shift});
    }
  });
  std::vector<Summary::Group> groups;
  for (const auto& [axes, peers] : distances) {
    const int64_t others = layout.ways(axes) - 1;
    groups.push_back({axes, withAllToAll.contains(axes)
                                ? others
                                : std::min<int64_t>(std::ssize(peers), others)});
  }
  return groups;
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

  summary.collectives = callsOfBusiestStage(program);
  summary.groups = groupsOf(program);
  return summary;
}

}  // namespace meshc
