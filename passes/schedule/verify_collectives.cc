// Devices differ only in their coordinates, and branch only on their stage. So all members of a
// group that lies within one stage, or that meets outside any pipeline, issue its collectives in
// one order. The devices of a stage also share one order of all their exchanges, and send only to
// their own peers in other stages. What remains is to play the stages' turns through, as if each
// call blocked. Then concurrent communicators are safe too, even if NCCL runs them in turn.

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
    for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
      tasks[task.getKey()] = task;
      lastSegment = std::max(lastSegment, task.getKey().first);
      for (const auto [index, count] : llvm::enumerate(parts[task.getKey()])) {
        if (index != 0) count = task.getNumParts(static_cast<spmd::Index>(index));
      }
    }
  }

  LogicalResult run() {
    pipeline.walk([&](spmd::StartOp start) { sumsAfterLast |= start.getLast(); });
    for (auto pending = llvm::to_vector(llvm::seq(stages.size())); !pending.empty();) {
      if (failed(advance(pending.pop_back_val(), pending))) return failure();
    }
    for (const auto [number, stage] : llvm::enumerate(stages)) {
      if (stage.next < stage.turns.size()) return fail(number, "waits for ever");
      if (stage.stashed != nullptr) return fail(number, "leaves its weights' gradients undone");
    }
    return success();
  }

 private:
  struct Stage {
    std::vector<Turn> turns;
    size_t next = 0;
    /// The microbatch in each filled slot, by segment and slot.
    DenseMap<std::pair<int32_t, int32_t>, int32_t> buffers;
    /// Likewise the microbatch and chunk whose activations are kept for the backward pass.
    DenseMap<std::pair<int32_t, int32_t>, std::pair<int32_t, int32_t>> kept;
    /// By segment and chunk.
    DenseMap<std::pair<int32_t, int32_t>, int32_t> nextMicrobatch;
    /// The turn whose weights' gradients are still to come.
    const Turn* stashed = nullptr;
  };

  /// Takes turns until one has to wait for its peer.
  LogicalResult advance(size_t number, SmallVector<size_t>& pending) {
    for (Stage& stage = stages[number]; stage.next < stage.turns.size(); ++stage.next) {
      const Turn& turn = stage.turns[stage.next];
      const spmd::TaskOp task = tasks.lookup(turn.task());
      if (!task) return fail(number, "names no task");
      if (!isInRange(turn)) return fail(number, "picks a part that its tensor lacks");
      if (turn.isTransfer()) {
        const size_t peerNumber = spmd::peerOf(task, turn.verb, number);
        Stage& peer = stages[peerNumber];
        if (peer.next == peer.turns.size()) break;
        const Turn& other = peer.turns[peer.next];
        if (!other.isTransfer() || other.verb == turn.verb || !tasks.contains(other.task()) ||
            spmd::peerOf(tasks[other.task()], other.verb, peerNumber) != number) {
          break;
        }
        if (other.segment != turn.segment || other.microbatch != turn.microbatch) {
          return fail(number, "meets the transfer of another microbatch or segment");
        }
        if (!isInRange(other)) return fail(peerNumber, "picks a part that its tensor lacks");
        if (failed(moveBuffers(peerNumber, other))) return failure();
        ++peer.next;
        pending.push_back(peerNumber);
      }
      if (turn.verb != Turn::RunWeights && failed(moveBuffers(number, turn))) return failure();
      if (turn.isTransfer()) continue;
      if (failed(stash(number, turn))) return failure();
      if (turn.verb == Turn::RunInputs) continue;
      if (failed(keep(number, turn))) return failure();
      // Accumulators travel from the last microbatch on.
      if (sumsAfterLast && stage.nextMicrobatch[{turn.segment, turn.chunk}]++ != turn.microbatch)
        return fail(number, "takes its microbatches out of order");
    }
    return success();
  }

  /// Each turn must find its own microbatch's buffers, and overwrite no other's.
  LogicalResult moveBuffers(size_t number, const Turn& turn) {
    auto& buffers = stages[number].buffers;
    const bool isBetweenStacks = turn.segment % 2 == 0;
    const std::pair read(spmd::carrierOf(turn.segment), turn.buffer);
    if (turn.verb != Turn::Receive && read.first > 0) {
      if (buffers.lookup_or(read, -1) != turn.microbatch)
        return fail(number, "finds no buffer of its microbatch");
      buffers.erase(read);
    }
    const std::pair written = isBetweenStacks ? std::pair(turn.segment + 1, turn.nextBuffer) : read;
    if (turn.verb == Turn::Send || written.first > lastSegment ||
        buffers.try_emplace(written, turn.microbatch).second) {
      return success();
    }
    return fail(number, "overwrites a buffer in use");
  }

  /// The two portions of a backward run follow each other, with only transfers between them.
  LogicalResult stash(size_t number, const Turn& turn) {
    const Turn* first =
        std::exchange(stages[number].stashed, turn.verb == Turn::RunInputs ? &turn : nullptr);
    if (turn.verb != Turn::RunWeights)
      return first == nullptr ? success() : fail(number, "comes between the portions of a run");
    auto workOf = [](const Turn& own) {
      return std::tuple(own.segment, own.microbatch, own.chunk, own.kept);
    };
    return first != nullptr && workOf(*first) == workOf(turn)
               ? success()
               : fail(number, "does not find its stash");
  }

  /// A backward turn must find what its own forward turn kept, which no other may overwrite.
  LogicalResult keep(size_t number, const Turn& turn) {
    if (positionsAlong(spmd::Index::kept, {Turn::Run, turn.segment}) == 0) return success();
    auto& kept = stages[number].kept;
    const std::pair own(turn.microbatch, turn.chunk);
    if (!tasks[turn.task()].getReverse()) {
      const bool isFree = kept.try_emplace({turn.segment, turn.kept}, own).second;
      return isFree ? success() : fail(number, "overwrites kept activations");
    }
    const auto found = kept.find({lastSegment - turn.segment, turn.kept});
    if (found == kept.end() || found->second != own) {
      return fail(number, "does not find its kept activations");
    }
    kept.erase(found);
    return success();
  }

  int64_t positionsAlong(spmd::Index index, const Turn& turn) {
    return parts[turn.task()][static_cast<size_t>(index)];
  }

  bool isInRange(const Turn& turn) {
    using enum spmd::Index;
    auto fits = [&](spmd::Index index, int32_t position) {
      const int64_t count = positionsAlong(index, turn);
      return count == 0 || (position >= 0 && position < count);
    };
    return fits(buffer, turn.buffer) &&
           (turn.isTransfer() || (fits(microbatch, turn.microbatch) && fits(chunk, turn.chunk) &&
                                  fits(kept, turn.kept) && fits(next_buffer, turn.nextBuffer)));
  }

  LogicalResult fail(size_t stage, StringRef what) {
    return pipeline.emitOpError() << "has a fault: turn " << stages[stage].next << " of stage "
                                  << stage << " " << what;
  }

  spmd::PipelineOp pipeline;
  std::vector<Stage> stages;
  bool sumsAfterLast = false;
  int32_t lastSegment = 0;
  DenseMap<Turn::Task, spmd::TaskOp> tasks;
  /// By task and index.
  DenseMap<Turn::Task, std::array<int64_t, spmd::getMaxEnumValForIndex() + 1>> parts;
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

/// Every device must run the leading scan, before anything else that waits for the stacks.
LogicalResult verifyByLayer(spmd::StartOp start) {
  Operation* scan = start.getLeadingScan();
  if (spmd::runsOnOneStage(scan)) return start.emitOpError("is completed on one stage only");
  Block* block = start->getBlock();
  auto isEarly = [&](Operation* wait) {
    return block->findAncestorOpInBlock(*wait)->isBeforeInBlock(
        block->findAncestorOpInBlock(*scan));
  };
  if (start.getWait() && llvm::none_of(start.getToken().getUsers(), isEarly)) return success();
  return start.emitOpError("must be waited for after its leading scan");
}

struct VerifyCollectivesPass : impl::VerifyCollectivesBase<VerifyCollectivesPass> {
  void runOnOperation() override {
    const Layout layout = layoutOf(getOperation());
    getOperation().walk([&](Operation* op) {
      if (spmd::isCollective(op) && failed(verifyGroup(op, layout))) signalPassFailure();
      if (auto start = dyn_cast<spmd::StartOp>(op);
          start && start.getByLayer() && failed(verifyByLayer(start)))
        signalPassFailure();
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
