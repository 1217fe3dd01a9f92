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
  Traffic(FunctionOp function, size_t stage) : layout(layoutOf(function)), stage(stage) {
    count(*function.getBody(), 1, 1);
  }

  int64_t bytes() const {
    int64_t total = 0;
    for (const Summary::Collective& call : calls) total += call.bytes * call.count;
    return total;
  }

  std::vector<Summary::Collective> calls;

 private:
  /// `lastRuns` of the runs are the last microbatch's.
  void count(Block& block, int64_t runs, int64_t lastRuns, int64_t chunk = 0) {
    for (Operation& op : block) {
      if (auto scan = dyn_cast<ScanOp>(op)) {
        const int64_t turns = turnsOf(scan, chunk);
        count(*scan.getBody(), runs * turns, lastRuns * turns);
      } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
        count(pipeline);
      } else if (auto start = dyn_cast<spmd::StartOp>(op)) {
        for (const ValueRange tensors : start.getCalls())
          add(spmd::shortNameOf(start), start, tensors,
              (start.getLast() ? lastRuns : runs) * callsOf(start), start.getLayers());
      }
    }
  }

  int64_t turnsOf(ScanOp scan, int64_t chunk) const {
    auto pipeline = scan->getParentOfType<spmd::PipelineOp>();
    return scan.getTurnsAt(pipeline ? pipeline.getPlaceOf(chunk, stage) : 0);
  }

  /// In a gather by layer, each layer that runs starts the next one's call.
  int64_t callsOf(spmd::StartOp start) const {
    if (!start.getByLayer()) return 1;
    int64_t calls = 1;
    auto scan = cast<ScanOp>(start.getLeadingScan());
    for (const int64_t chunk : llvm::seq(start.getLayers() / scan.getDimension().size))
      calls += turnsOf(scan, chunk);
    return std::min(calls, start.getLayers());
  }

  void count(spmd::PipelineOp pipeline) {
    const int64_t microbatches = pipeline.getMicrobatchesAttr().getInt();
    if (pipeline.getAxes().empty())
      return count(*cast<spmd::TaskOp>(pipeline.getBody()->front()).getBody(), microbatches, 1);
    struct Tally {
      /// By chunk: all runs, and the last microbatch's.
      std::map<int64_t, std::pair<int64_t, int64_t>> runs;
      int64_t sends = 0, receives = 0;
    };
    std::map<spmd::Turn::Task, Tally> tallies;
    for (const spmd::Turn& turn : pipeline.getTurns(stage)) {
      Tally& tally = tallies[turn.task()];
      if (turn.isTransfer()) {
        ++(turn.verb == spmd::Turn::Send ? tally.sends : tally.receives);
        continue;
      }
      ++tally.runs[turn.chunk].first;
      if (turn.microbatch + 1 == microbatches) ++tally.runs[turn.chunk].second;
    }
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      const Tally& tally = tallies[task.getKey()];
      for (const auto& [chunk, runs] : tally.runs)
        count(*task.getBody(), runs.first, runs.second, chunk);
      for (const Value part : task.getParts(spmd::Index::buffer)) {
        add("send", pipeline, part, tally.sends);
        add("recv", pipeline, part, tally.receives);
      }
    }
  }

  void add(StringRef kind, Operation* op, ValueRange tensors, int64_t runs, int64_t layers = 1) {
    if (runs == 0) return;
    Summary::Collective call{kind.str(), layout.namesOf(spmd::axesOf(op))};
    for (const Value sent : tensors) {
      call.elements += typeOf(sent).getNumElements() / layers;
      call.bytes += typeOf(sent).getBytes() / layers;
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

/// No stage between the first and the last exchanges more than the second.
std::vector<Summary::Collective> callsOfBusiestStage(FunctionOp function) {
  Traffic busiest(function, 0);
  for (spmd::PipelineOp pipeline : function.getOps<spmd::PipelineOp>()) {
    if (pipeline.getAxes().empty()) continue;
    for (const size_t stage : {size_t{1}, pipeline.getNumStages() - 1}) {
      if (Traffic other(function, stage); other.bytes() > busiest.bytes()) busiest = other;
    }
  }
  return busiest.calls;
}

std::vector<Summary::Group> groupsOf(ProgramOp program) {
  const Layout layout = layoutOf(program);
  // How far along its group each direct peer lies. A transposition's partner counts as 0.
  std::map<Axes, std::set<int64_t>> distances;
  std::set<Axes> withAllToAll;
  program.walk([&](Operation* op) {
    if (!isa<spmd::StartOp, spmd::PipelineOp>(op)) return;
    const Axes axes = spmd::axesOf(op);
    if (axes.empty()) return;
    std::set<int64_t>& peers = distances[axes];
    if (spmd::starts(op, spmd::CollectiveKind::all_to_all)) withAllToAll.insert(axes);
    if (isa<spmd::PipelineOp>(op)) peers.insert({-1, 1});
    if (spmd::starts(op, spmd::CollectiveKind::permute)) {
      const auto shift = static_cast<int64_t>(cast<spmd::StartOp>(op).getShift());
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

Summary summarize(FunctionOp function) {
  Summary summary;
  ProgramOp program = function.getProgram();
  for (VariableOp variable : program.getOps<VariableOp>()) {
    if (variable.isParameter()) summary.parameters += llvm::product_of(variable.getSizes());
  }
  summary.buffers = placedBuffers(function);
  std::ranges::stable_sort(summary.buffers, std::greater(), &PlacedBuffer::bytes);
  summary.memory = {peakOf(summary.buffers, BufferKind::Parameters),
                    peakOf(summary.buffers, BufferKind::Gradients),
                    peakOf(summary.buffers, BufferKind::Optimizer),
                    peakOf(summary.buffers, BufferKind::Activations),
                    peakOf(summary.buffers, BufferKind::Cache),
                    arenaBytes(program)};

  summary.overlapBudget = static_cast<int64_t>(function.getOverlapBudget());
  summary.collectives = callsOfBusiestStage(function);
  summary.groups = groupsOf(program);
  return summary;
}

}  // namespace meshc
