#include "ir/named/dataflow.h"
#include "ir/spmd/device_builder.h"
#include "passes/common/deferral.h"
#include "passes/common/dependencies.h"
#include "passes/common/invariants.h"
#include "passes/common/local_function.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"
#include "passes/validate/factor_out.h"
#include "passes/validate/layout_faults.h"
#include "passes/validate/strategy_faults.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SPLITMICROBATCHES
#include "passes/passes.h.inc"

namespace {

InFlightDiagnostic refuse(Location location) {
  return emitError(location, "microbatches cannot take the examples apart: ");
}

StringRef nameOf(Operation* op) {
  return isa<ReadOp>(op) ? "variable" : op->getName().stripDialect();
}

/// Gives the rule of a split dimension to the one that a reshape puts in its place. Where that also
/// takes in outer dimensions, as a time-major flatten does, it is dealt out in as many rounds as
/// they have positions.
bool followReshape(DimsRef from, DimsRef to, bool mayAddRounds, Layout& layout) {
  for (const auto [i, dim] : llvm::enumerate(from)) {
    const Axes axes = layout.axesOf(dim.name.getValue());
    if (axes.empty()) continue;
    const int64_t level = numElements(from.take_front(i)) * layout.roundsOf(dim.name.getValue());
    for (const auto [j, other] : llvm::enumerate(to)) {
      const int64_t outer = numElements(to.take_front(j)), rounds = level / outer;
      if (level % outer != 0 || other.size % (rounds * layout.ways(axes)) != 0 ||
          (rounds > 1 && !mayAddRounds) || !layout.axesOf(other.name.getValue()).empty()) {
        continue;
      }
      layout.rules.push_back({other.name.str(), {kMicrobatchAxis}});
      if (rounds > 1) layout.rounds[other.name.str()] = rounds;
      return true;
    }
  }
  return false;
}

class Splitter {
 public:
  explicit Splitter(FunctionOp function)
      : function(function),
        devices(layoutOf(function)),
        layout{function.getLayoutWithMicrobatches().mesh},
        axis(microbatchAxis(layout)),
        stages(pipelineAxes(function, devices)) {}

  LogicalResult run() {
    hoistInvariants(function);
    if (function.getMicrobatches() > 1) {
      if (failed(divideExamples())) return failure();
      multiplyOutUniformSums();
      factorOutLateScalars();
      if (failed(deferSums())) return failure();
    }
    return separateUpdate();
  }

 private:
  LogicalResult divideExamples() {
    const StringAttr examples = microbatchDim(function, devices)->name;
    function.setMicrobatchDimAttr(examples);
    layout.rules = {{examples.str(), {kMicrobatchAxis}}};
    for (bool grew = true; std::exchange(grew, false);) {
      function.walk([&](ReshapeOp op) {
        grew |= followReshape(dimsOf(op.getX()), dimsOf(op), /*mayAddRounds=*/true, layout) ||
                followReshape(dimsOf(op), dimsOf(op.getX()), /*mayAddRounds=*/false, layout);
      });
    }
    if (function.walk([&](Operation* op) -> WalkResult { return checkRounds(op); })
            .wasInterrupted()) {
      return failure();
    }
    if (function.walk([&](Shardable op) -> WalkResult { return checkWindows(op); })
            .wasInterrupted()) {
      return failure();
    }
    for (const LayoutFault& fault : findLayoutFaults(function, layout)) {
      return refuse(fault.op->getLoc()) << "this " << nameOf(fault.op) << " needs all of "
                                        << fault.misfit.dimensions[0].name << " at once";
    }
    for (Operation& op : *function.getBody()) {
      if (!isa<InputOp, ReadOp>(op)) continue;
      for (const Dimension dim : dimsOf(op.getResult(0))) {
        if (layout.axesOf(dim.name.getValue()).empty()) continue;
        if (isa<InputOp>(op) && dim.name == examples) continue;
        return emitError(op.getLoc()) << "microbatches cannot divide this " << nameOf(&op)
                                      << " along " << dim.name.getValue();
      }
    }
    if (failed(buildLocalFunction(function, layout, /*isIntermediate=*/true))) return failure();
    const WalkResult walked = function.walk([&](Operation* op) {
      if (auto slice = dyn_cast<spmd::OwnSliceOp>(op)) {
        IRRewriter(slice).replaceOp(slice, gatherOwnSlice(layout, slice));
      } else if (spmd::isCollective(op) && !isa<spmd::AllReduceOp>(op)) {
        refuse(op->getLoc()) << (isa<spmd::PermuteOp>(op)
                                     ? "this shift moves entries between them"
                                     : "this reshape mixes them; give the dimension that it makes "
                                       "a name of its own");
        return WalkResult::interrupt();
      }
      return WalkResult::advance();
    });
    for (const InputOp input : function.getOps<InputOp>()) restoreWholeBatch(input, examples);
    if (walked.wasInterrupted()) return failure();
    for (const LayoutFault& fault : findLayoutFaults(function, devices)) {
      const Extent& dim = fault.misfit.dimensions[0];
      return emitError(fault.op->getLoc()) << "a microbatch has " << dim.size << " of " << dim.name
                                           << ", which the devices that split it do not divide";
    }
    return success();
  }

  /// The runtime feeds all microbatches at once.
  void restoreWholeBatch(InputOp input, StringAttr examples) {
    const Dimension* part = lookUp(dimsOf(input), examples);
    if (part == nullptr) return;
    const Dimension whole{examples, part->size * layout.mesh[axis].size};
    input.getResult().setType(input.getType().withDims(replace(dimsOf(input), examples, whole)));
    const Value own = builderAfter(input).ownSlice(input, examples, {axis});
    input.getResult().replaceAllUsesExcept(own, own.getDefiningOp());
  }

  LogicalResult checkWindows(Shardable op) const {
    for (const WindowFactor& window : op.getShardingRule().windows) {
      const StringRef dim = window.read.name.getValue();
      if (layout.axesOf(dim).empty()) continue;
      return refuse(op->getLoc()) << "this " << nameOf(op) << " needs all of " << dim << " at once";
    }
    return success();
  }

  LogicalResult checkRounds(Operation* op) const {
    SmallVector<StringAttr, 2> misfits;
    if (auto shardable = dyn_cast<Shardable>(op)) {
      for (const Dimension dim : shardable.getShardingRule().ordered) misfits.push_back(dim.name);
    }
    for (const Value result : op->getResults()) {
      for (const Dimension dim : dimsOf(result)) {
        const int64_t parts = layout.roundsOf(dim.name.getValue()) * layout.ways({axis});
        if (dim.size % parts != 0) misfits.push_back(dim.name);
      }
    }
    for (const StringAttr dim : misfits) {
      if (layout.roundsOf(dim.getValue()) == 1) continue;
      return refuse(op->getLoc())
             << "this " << nameOf(op) << " needs " << dim.getValue()
             << " in order; let the examples lead the dimensions that it merges";
    }
    return success();
  }

  /// The values that depend on a parameter. A sum of any other can be taken ahead of the loop.
  DenseSet<Value> findLearned() {
    return withDependents(llvm::to_vector_of<Value>(function.getOps<ReadOp>()));
  }

  /// Whether `op` must run in each microbatch.
  bool repeats(Operation* op, const Variance& variance) const {
    auto varies = [&](Value value) { return variance.varies(value, axis); };
    return !stageAxesOf(op, devices).empty() || llvm::any_of(op->getResults(), varies) ||
           llvm::any_of(readsOf(op), varies);
  }

  /// What all microbatches have alike, as they have the cotangent of a mean, sums to a multiple.
  void multiplyOutUniformSums() {
    const Variance variance(function, layout);
    const DenseSet<Value> learned = findLearned();
    SmallVector<spmd::AllReduceOp> uniform;
    function.walk([&](spmd::AllReduceOp sum) {
      if (!learned.contains(sum) && !variance.varies(sum.getX(), axis)) uniform.push_back(sum);
    });
    for (spmd::AllReduceOp sum : uniform) {
      named::Builder b(sum);
      const int64_t times = sum.getReduction() == Reduction::sum ? layout.ways({axis}) : 1;
      IRRewriter(b).replaceOp(sum, (b(sum.getX()) * static_cast<double>(times)).value);
    }
  }

  /// A term that is added to each example's loss, and is known only after the last microbatch, need
  /// not be known before if the examples' losses are just weighed and summed.
  void factorOutLateScalars() {
    const Variance variance(function, layout);
    const DenseSet<Value> learned = findLearned();
    SmallVector<Value> sums;
    function.walk([&](spmd::AllReduceOp sum) {
      if (learned.contains(sum)) sums.push_back(sum);
    });
    const DenseSet<Value> late = withDependents(sums);
    SmallVector<OpOperand*> uses;
    for (Operation& op : *function.getBody()) {
      if (!isa<AddOp, SubOp, MulOp>(op) || !variance.varies(op.getResult(0), axis)) continue;
      for (OpOperand& use : op.getOpOperands()) {
        const Value other = op.getOperand(1 - use.getOperandNumber());
        // A factor of learned values would have the whole backward pass run twice.
        if (isa<MulOp>(op) && learned.contains(other)) continue;
        if (late.contains(use.get()) && dimsOf(use.get()).empty()) uses.push_back(&use);
      }
    }
    for (OpOperand* use : uses) factorOutOfSums(*use, axis);
  }

  /// A sum within a scan, or one of learned values, is complete only after the last microbatch.
  /// What the microbatches compute from it must therefore be linear in it, and take their own
  /// parts.
  LogicalResult deferSums() {
    const Variance variance(function, layout);
    const DenseSet<Value> learned = findLearned();
    SmallVector<spmd::AllReduceOp> sums;
    SmallVector<Operation*> repeated;
    for (Operation& op : *function.getBody()) {
      const size_t earlier = sums.size();
      if (auto scan = dyn_cast<ScanOp>(op)) sums.append(reductionsAlong(scan, axis));
      if (sums.size() > earlier || isa<spmd::AllReduceOp>(op) || repeats(&op, variance)) {
        repeated.push_back(&op);
      }
    }
    const DenseSet<Operation*> needed = withDependencies(repeated);
    auto takesPartial = [&](OpOperand& use) {
      return (learned.contains(use.get()) || variance.varies(use.get(), axis)) &&
             needed.contains(function.getBody()->findAncestorOpInBlock(*use.getOwner()));
    };
    for (spmd::AllReduceOp sum : function.getOps<spmd::AllReduceOp>()) {
      if (llvm::any_of(sum->getUses(), takesPartial)) sums.push_back(sum);
    }

    Deferral deferral(sums, axis, variance, takesPartial);
    if (deferral.obstacle) return refuseSum(deferral.obstacle->sum, deferral.obstacle->reader);
    for (const auto& [partial, uses] : deferral.exits) {
      const Value sum = builderAfter(partial).allReduce(Reduction::sum, partial, {axis});
      for (OpOperand* use : uses) use->set(sum);
    }
    deferral.apply(layout.ways({axis}));
    return success();
  }

  static LogicalResult refuseSum(spmd::AllReduceOp sum, Operation* reader) {
    Operation* source = sum.getX().getDefiningOp();
    StringRef name = source == nullptr || isa<ScanOp>(source) ? "stack" : nameOf(source);
    if (isa_and_present<ReduceOp>(source)) name = stringifyReduction(sum.getReduction());
    InFlightDiagnostic error = refuse(sum.getLoc());
    error << "this " << name << " combines the examples, and each of them then needs its result";
    error.attachNote(reader->getLoc()) << "the result is needed by " << nameOf(reader);
    return error;
  }

  /// The ops that compute the outputs, the caches and the gradients. A gradient is summed as it is
  /// computed, and renamed or sharded afterwards.
  DenseSet<Operation*> findModel() {
    SmallVector<Value> results = outputsOf(function);
    if (UpdateOp update = function.getUpdate()) {
      for (const Value gradient : update.getGradients()) {
        Operation* op = gradient.getDefiningOp();
        results.push_back(isa<RegroupOp, ReshapeOp>(op) ? op->getOperand(0) : gradient);
      }
    }
    auto ops = llvm::map_to_vector(results, [](Value value) { return value.getDefiningOp(); });
    llvm::copy_if(llvm::make_pointer_range(*function.getBody()), std::back_inserter(ops),
                  writesCache);
    return withDependencies(ops);
  }

  /// Ops that follow the last microbatch get what they read of the loop from an accumulation.
  LogicalResult separateUpdate() {
    const Variance variance(function, layout);
    const DenseSet<Operation*> model = findModel();
    const DenseSet<Value> learned = findLearned();
    DenseSet<Operation*> inLoop, afterLoop;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*function.getBody()))) {
      const SetVector<Value> reads = readsOf(op);
      auto readsFrom = [&](const DenseSet<Operation*>& ops) {
        return llvm::any_of(reads, [&](Value read) { return ops.contains(read.getDefiningOp()); });
      };
      const bool isLate = readsFrom(afterLoop);
      if (auto sum = dyn_cast<spmd::AllReduceOp>(op)) {
        if (learned.contains(sum)) afterLoop.insert(op);
      } else if (repeats(op, variance) || (!isLate && model.contains(op) && readsFrom(inLoop))) {
        if (failed(checkStaysOnStage(op))) return failure();
        inLoop.insert(op);
      } else {
        if (isLate) afterLoop.insert(op);
        for (const Value read : reads) {
          if (inLoop.contains(read.getDefiningOp())) readAfterLoop(op, read);
        }
      }
    }
    return success();
  }

  /// A stage runs a microbatch alone, so only its scans can work on tensors that hold all layers.
  LogicalResult checkStaysOnStage(Operation* op) {
    if (stages.empty() || !stageAxesOf(op, devices).empty()) return success();
    if (writesCache(op)) {
      return emitError(op->getLoc(),
                       "this reads earlier positions of what a pipeline's stack has computed, but "
                       "only the stack's own layers have a stage to keep them on");
    }
    for (const Value value : llvm::concat<Value>(readsOf(op).takeVector(), op->getResults())) {
      for (const Dimension dim : dimsOf(value)) {
        if (devices.splittingAxesOf(dim.name.getValue()) != stages) continue;
        return emitError(op->getLoc())
               << "this " << nameOf(op) << " works on all of " << dim.name.getValue()
               << " for each microbatch, but a pipeline's stages take their turns one by one";
      }
    }
    return success();
  }

  /// `value` is the same for all microbatches, so the first one's is kept.
  void readAfterLoop(Operation* reader, Value value) {
    Value& kept = exits[value];
    if (!kept) {
      Value first = value;
      // Only a stage's scan can work on its layers. Any other may have readers in the loop too.
      OpOperand* slice = stageAxesOf(value.getDefiningOp(), devices).empty() && !value.hasOneUse()
                             ? nullptr
                             : stackedInto(value);
      if (function.getMicrobatches() > 1 && slice != nullptr) {
        named::Builder b(slice->getOwner());
        slice->set(onFirstOnly(b(slice->get()), axis));
      } else if (function.getMicrobatches() > 1) {
        spmd::DeviceBuilder b = builderAfter(value);
        first = onFirstOnly(b(value), axis);
      }
      kept = builderAfter(first).allReduce(Reduction::sum, first, {axis});
    }
    value.replaceUsesWithIf(kept,
                            [&](OpOperand& use) { return reader->isAncestor(use.getOwner()); });
  }

  spmd::DeviceBuilder builderAfter(Value value) const {
    spmd::DeviceBuilder b(layout, value.getLoc());
    b.setInsertionPointAfterValue(value);
    return b;
  }

  FunctionOp function;
  const Layout devices;
  /// Its rules split only over the microbatches.
  Layout layout;
  int64_t axis;
  Axes stages;
  DenseMap<Value, Value> exits;
};

struct SplitMicrobatchesPass : impl::SplitMicrobatchesBase<SplitMicrobatchesPass> {
  void runOnOperation() override {
    if (!accumulates(getOperation())) return markAllAnalysesPreserved();
    if (failed(Splitter(getOperation()).run())) signalPassFailure();
  }
};

}  // namespace
}  // namespace meshc
