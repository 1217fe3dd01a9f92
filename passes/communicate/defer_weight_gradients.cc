#include "ir/named/dataflow.h"
#include "ir/named/strides.h"
#include "passes/common/dead_values.h"
#include "passes/common/dependencies.h"
#include "passes/communicate/task_builder.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::Index;
using meshc::spmd::Portion;

namespace meshc {

#define GEN_PASS_DEF_DEFERWEIGHTGRADIENTS
#include "passes/passes.h.inc"

namespace {

/// A smaller share of the step is not worth compiling two more tasks.
constexpr double kLeastGain = 0.01;

/// What each layer of a backward task must stash, so that its totals can be updated later.
class Stash {
 public:
  Stash(spmd::TaskOp task, ScanOp scan) : task(task), scan(scan) {
    const ValueRange yielded = scan.getYield()->getOperands();
    const DenseSet<Value> urgent = withSources(yielded.take_front(scan.getNumCarried()));
    for (Operation& op : scan.getBody()->without_terminator()) {
      const bool canWait = isa<EinsumOp>(op) && !urgent.contains(op.getResult(0));
      hasProducts |= canWait;
      if (canWait || llvm::any_of(readsOf(&op), [&](Value read) {
            return isTotal(read) || deferred.contains(read.getDefiningOp());
          })) {
        deferred.insert(&op);
      }
    }
    for (const Value total : yielded.drop_front(scan.getNumCarried())) require(total);
  }

  bool hasProducts = false;
  SetVector<Value> values;

 private:
  bool isTotal(Value value) {
    if (!llvm::is_contained(scan.getSlices(), value)) return false;
    const auto part =
        dyn_cast<BlockArgument>(scan.getOperand(cast<BlockArgument>(value).getArgNumber()));
    return part && part.getArgNumber() < task.getFinish()->getNumOperands();
  }

  /// Whether it is still there after the send, or cheap to compute from what is.
  bool isAtHand(Value value) {
    if (!task->isAncestor(value.getParentBlock()->getParentOp())) return true;
    if (const auto argument = dyn_cast<BlockArgument>(value)) {
      const unsigned i = argument.getArgNumber();
      if (argument.getOwner() == task.getBody()) return task.getIndex(i) != Index::buffer;
      return i >= scan.getNumCarried() && isAtHand(scan.getOperand(i));
    }
    if (const auto known = atHand.find(value); known != atHand.end()) return known->second;
    Operation* op = value.getDefiningOp();
    const bool result = !isa<LibraryCall, ReduceOp, ScanOp>(op) && !spmd::isCollective(op) &&
                        llvm::all_of(op->getOperands(), [&](Value x) { return isAtHand(x); });
    return atHand[value] = result;
  }

  void require(Value value) {
    if (!required.insert(value).second || isAtHand(value)) return;
    Operation* op = value.getDefiningOp();
    if (op == nullptr || op->getBlock() != scan.getBody() ||
        !(deferred.contains(op) || isView(op))) {
      values.insert(value);
      return;
    }
    for (const Value read : readsOf(op)) require(read);
  }

  spmd::TaskOp task;
  ScanOp scan;
  DenseSet<Operation*> deferred;
  DenseSet<Value> required;
  DenseMap<Value, bool> atHand;
};

/// A copy of `whole` that writes only what belongs to `portion`. The rest of it is then dead.
spmd::TaskOp buildPortion(spmd::TaskOp whole, ScanOp original, Portion portion,
                          ArrayRef<Value> stashed, ValueRange stashes) {
  TaskBuilder task(whole.getLoc());
  for (const auto [i, tensor] : llvm::enumerate(whole.getTensors()))
    task.own.map(whole.getBody()->getArgument(i), task.partOf(tensor, whole.getIndex(i)));
  for (Operation& op : whole.getBody()->without_terminator()) task.b.clone(op, task.own);
  auto scan = cast<ScanOp>(task.own.lookup(original.getOperation()));
  const auto values = llvm::map_to_vector(stashed, [&](Value x) { return task.own.lookup(x); });
  if (portion == Portion::inputs) {
    IRRewriter rewriter(task.b);
    scan = scan.alsoStacking(rewriter, values);
    task.own.map(original.getResults(), scan.getResults().take_front(original.getNumResults()));
    for (const auto [stash, stack] : llvm::zip(stashes, scan.getResults().take_back(values.size())))
      task.write(stash, Index::none, stack);
  } else {
    for (auto [stash, value] : llvm::zip(stashes, values)) {
      Value(value).replaceUsesWithIf(
          scan.sliceOf(task.partOf(stash, Index::none)),
          [&](OpOperand& use) { return scan->isProperAncestor(use.getOwner()); });
    }
  }
  for (const auto [i, written] : llvm::enumerate(whole.getFinish()->getOperands())) {
    if ((whole.getIndex(i) == Index::buffer) == (portion == Portion::inputs))
      task.write(whole.getOperand(i), whole.getIndex(i), task.own.lookupOrDefault(written));
  }
  OpBuilder outside = OpBuilder::atBlockEnd(whole->getBlock());
  spmd::TaskOp created = task.create(outside, whole.getKey().first, /*reverse=*/true);
  created.setPortion(portion);
  if (portion == Portion::weights) return created;
  for (spmd::StartOp sum : allOps<spmd::StartOp>(created)) {
    sum.getBuffers().replaceAllUsesWith(sum.getTensors());
    sum.erase();
  }
  return created;
}

/// The buffers stay with the task that they are sent after, even those that only pass through.
void dropUnusedParts(spmd::TaskOp task) {
  BitVector unused(task.getNumOperands());
  SmallVector<Attribute> indices;
  for (const BlockArgument part : task.getBody()->getArguments()) {
    const unsigned i = part.getArgNumber();
    unused[i] = i >= task.getFinish()->getNumOperands() && part.use_empty() &&
                (task.getIndex(i) != Index::buffer || task.getPortion() == Portion::weights);
    if (!unused[i]) indices.push_back(task.getIndices()[i]);
  }
  task->eraseOperands(unused);
  task.getBody()->eraseArguments(unused);
  task.setIndicesAttr(ArrayAttr::get(task.getContext(), indices));
}

/// Of what a device holds throughout the pipeline.
double budgetOf(FunctionOp function, spmd::PipelineOp pipeline) {
  double bytes = 0;
  for (ReadOp read : function.getOps<ReadOp>()) bytes += bytesOf(read.getResult());
  for (const Value tensor : pipeline.getResults()) bytes += bytesOf(tensor);
  return bytes / 100 * static_cast<double>(targetOf(function).getOverlapPercent());
}

void deferWeightGradients(FunctionOp function, spmd::PipelineOp pipeline) {
  const auto later = static_cast<double>(pipeline.getNumStages() - 1);
  const auto turns =
      static_cast<double>(pipeline.getMicrobatches() * function.getProgram().getInterleave());
  if (later / 3 / (turns + later) < kLeastGain) return;
  auto task = cast<spmd::TaskOp>(pipeline.getBody()->back().getPrevNode());
  if (!task.getReverse() || task.getOps<ScanOp>().empty()) return;
  ScanOp scan = *task.getOps<ScanOp>().begin();
  const Stash stash(task, scan);
  int64_t bytes = 0;
  for (const Value value : stash.values)
    bytes += typeOf(value).getBytes() * scan.getDimension().size;
  if (!stash.hasProducts || static_cast<double>(bytes) > budgetOf(function, pipeline)) return;
  function.setOverlapBudget(function.getOverlapBudget() + bytes);

  const auto stashes = llvm::map_to_vector(stash.values, [&](Value value) -> Value {
    const Dims dims = join(scan.getDimension(), dimsOf(value));
    return pipeline.getBody()->addArgument(typeOf(value).withDims(dims), value.getLoc());
  });
  const auto portions =
      llvm::map_to_vector(ArrayRef{Portion::inputs, Portion::weights}, [&](Portion portion) {
        return buildPortion(task, scan, portion, stash.values.getArrayRef(), stashes);
      });

  spmd::Timetable timetable;
  for (const size_t stage : llvm::seq(pipeline.getNumStages()))
    timetable.stages.push_back(
        spmd::deferringWeights(pipeline.getTurns(stage), task.getKey().first));
  IRRewriter rewriter(pipeline);
  auto wider = spmd::PipelineOp::create(
      rewriter, pipeline.getLoc(), pipeline.getBody()->getArgumentTypes(), pipeline.getInits(),
      pipeline.getMicrobatches(), pipeline.getAxes(), spmd::timetableAttr(rewriter, timetable));
  wider.getRegion().takeBody(pipeline.getRegion());
  rewriter.replaceOp(pipeline, wider.getResults().drop_back(stashes.size()));
  eraseDeadValues(function);
  llvm::for_each(portions, dropUnusedParts);
}

struct DeferWeightGradientsPass : impl::DeferWeightGradientsBase<DeferWeightGradientsPass> {
  void runOnOperation() override {
    for (const spmd::PipelineOp pipeline : allOps<spmd::PipelineOp>(getOperation()))
      deferWeightGradients(getOperation(), pipeline);
  }
};

}  // namespace
}  // namespace meshc
