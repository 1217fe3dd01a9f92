// Devices differ only in their coordinates, and branch only on their stage. So all members of a
// group that lies within one stage, or that meets outside any pipeline, issue its collectives in
// one order. The devices of a stage also share one order of all their exchanges, and send only to
// their own peers in other stages. What remains is to play the stages' turns through.

#include "ir/spmd/pipeline.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Turn;

namespace meshc {

#define GEN_PASS_DEF_VERIFYCOLLECTIVES
#include "passes/passes.h.inc"

namespace {

class Playthrough {
 public:
  explicit Playthrough(spmd::PipelineOp pipeline) : pipeline(pipeline) {
    for (const size_t stage : llvm::seq(pipeline.getNumStages())) {
      stages.emplace_back().turns = pipeline.getTurns(stage);
    }
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) tasks[task.getSegment()] = task;
  }

  LogicalResult run() {
    for (auto pending = llvm::to_vector(llvm::seq(stages.size())); !pending.empty();) {
      if (failed(advance(pending.pop_back_val(), pending))) return failure();
    }
    for (const auto [number, stage] : llvm::enumerate(stages)) {
      if (stage.next < stage.turns.size()) return fail(number, "waits for ever");
    }
    return success();
  }

 private:
  struct Stage {
    std::vector<Turn> turns;
    size_t next = 0;
    /// The microbatch in each filled slot, by segment and slot.
    DenseMap<std::pair<int32_t, int32_t>, int32_t> mail;
  };

  /// Takes turns until one has to wait for its peer.
  LogicalResult advance(size_t number, SmallVector<size_t>& pending) {
    for (Stage& stage = stages[number]; stage.next < stage.turns.size(); ++stage.next) {
      const Turn& turn = stage.turns[stage.next];
      const spmd::TaskOp task = tasks.lookup(turn.segment);
      if (!task) return fail(number, "names no task");
      if (turn.verb != Turn::Run) {
        const size_t peerNumber = spmd::peerOf(task, turn.verb, number);
        Stage& peer = stages[peerNumber];
        if (peer.next == peer.turns.size()) break;
        const Turn& other = peer.turns[peer.next];
        if (other.verb == Turn::Run || other.verb == turn.verb || !tasks.contains(other.segment) ||
            spmd::peerOf(tasks[other.segment], other.verb, peerNumber) != number) {
          break;
        }
        if (other.segment != turn.segment || other.microbatch != turn.microbatch) {
          return fail(number, "meets a transfer of other mail");
        }
        if (failed(moveMail(peerNumber, other))) return failure();
        ++peer.next;
        pending.push_back(peerNumber);
      }
      if (failed(moveMail(number, turn))) return failure();
    }
    return success();
  }

  /// Each turn must find its own microbatch's mail, and overwrite no other's.
  LogicalResult moveMail(size_t number, const Turn& turn) {
    auto& mail = stages[number].mail;
    const bool isBetweenStacks = turn.segment % 2 == 0;
    const std::pair read(turn.segment - (isBetweenStacks ? 1 : 0), turn.mail);
    if (turn.verb != Turn::Receive && read.first > 0) {
      if (mail.lookup_or(read, -1) != turn.microbatch) return fail(number, "finds no mail");
      mail.erase(read);
    }
    const std::pair written = isBetweenStacks ? std::pair(turn.segment + 1, turn.nextMail) : read;
    if (turn.verb == Turn::Send || !tasks.contains(written.first) ||
        mail.try_emplace(written, turn.microbatch).second) {
      return success();
    }
    return fail(number, "overwrites mail");
  }

  LogicalResult fail(size_t stage, StringRef what) {
    return pipeline.emitOpError() << "has a fault: turn " << stages[stage].next << " of stage "
                                  << stage << " " << what;
  }

  spmd::PipelineOp pipeline;
  std::vector<Stage> stages;
  DenseMap<int64_t, spmd::TaskOp> tasks;
};

LogicalResult verifyGroup(Operation* op, const Layout& layout) {
  const Axes axes = spmd::axesOf(op);
  if (llvm::any_of(axes, [&](int64_t axis) { return axis >= std::ssize(layout.mesh); })) {
    return op->emitOpError("is over the microbatches, which no device can exchange with");
  }
  auto pipeline = op->getParentOfType<spmd::PipelineOp>();
  if (!pipeline || std::ranges::find_first_of(axes, pipeline.getAxes()) == axes.end()) {
    return success();
  }
  return op->emitOpError("spans stages, which reach it at different times or never");
}

struct VerifyCollectivesPass : impl::VerifyCollectivesBase<VerifyCollectivesPass> {
  void runOnOperation() override {
    const Layout layout = getOperation().parseLayout();
    getOperation().walk([&](Operation* op) {
      if (spmd::isCollective(op) && failed(verifyGroup(op, layout))) signalPassFailure();
      auto pipeline = dyn_cast<spmd::PipelineOp>(op);
      if (!pipeline || pipeline.getAxes().empty()) return;
      if (std::cmp_not_equal(pipeline.getNumStages(), layout.ways(pipeline.getAxes()))) {
        pipeline.emitOpError("needs a list of turns for each stage");
        signalPassFailure();
      } else if (failed(Playthrough(pipeline).run())) {
        signalPassFailure();
      }
    });
    markAllAnalysesPreserved();
  }
};

}  // namespace
}  // namespace meshc
