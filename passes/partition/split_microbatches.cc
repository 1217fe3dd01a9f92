#include "ir/named/local_builder.h"
#include "passes/common/deferral.h"
#include "passes/common/dependencies.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"
#include "passes/partition/local_program.h"
#include "passes/passes.h"
#include "passes/recompute/hoist_invariants.h"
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

StringRef nameOf(Operation* op) { return op->getName().stripDialect(); }

/// Gives the rule of a split dimension to the one that a reshape puts in its place.
bool followReshape(DimsRef from, DimsRef to, Layout& layout) {
  for (const auto [i, dim] : llvm::enumerate(from)) {
    const Axes axes = layout.axesOf(dim.name.getValue());
    for (const auto [j, other] : llvm::enumerate(to)) {
      if (axes.empty() || numElements(to.take_front(j)) != numElements(from.take_front(i)) ||
          other.size % layout.ways(axes) != 0 || !layout.axesOf(other.name.getValue()).empty()) {
        continue;
      }
      layout.rules.push_back({other.name.str(), kMicrobatchAxis});
      return true;
    }
  }
  return false;
}

class Splitter {
 public:
  explicit Splitter(ProgramOp program)
      : program(program),
        devices(program.parseLayout()),
        layout{program.parseLayoutWithMicrobatches().mesh},
        axis(microbatchAxis(layout)) {}

  LogicalResult run() {
    hoistInvariants(program);
    if (program.getMicrobatches() > 1 && failed(divideExamples())) return failure();
    for (const ScanOp scan : program.getOps<ScanOp>()) {
      if (failed(deferSums(scan))) return failure();
    }
    return separateUpdate();
  }

 private:
  LogicalResult divideExamples() {
    const StringAttr examples = microbatchDim(program, devices)->name;
    program.setMicrobatchDimAttr(examples);
    layout.rules = {{examples.str(), kMicrobatchAxis}};
    for (bool grew = true; std::exchange(grew, false);) {
      program.walk([&](ReshapeOp op) {
        grew |= followReshape(dimsOf(op.getX()), dimsOf(op), layout) ||
                followReshape(dimsOf(op), dimsOf(op.getX()), layout);
      });
    }
    for (const LayoutFault& fault : findLayoutFaults(program, layout)) {
      return refuse(fault.op->getLoc()) << "this " << nameOf(fault.op) << " needs all of "
                                        << fault.misfit.dimensions[0].name << " at once";
    }
    for (Operation& op : *program.getBody()) {
      if (!isa<InputOp, VariableOp>(op)) continue;
      for (const Dimension dim : dimsOf(op.getResult(0))) {
        if (layout.axesOf(dim.name.getValue()).empty()) continue;
        if (isa<InputOp>(op) && dim.name == examples) continue;
        return emitError(op.getLoc()) << "microbatches cannot divide this " << nameOf(&op)
                                      << " along " << dim.name.getValue();
      }
    }
    if (failed(buildLocalProgram(program, layout, /*isIntermediate=*/true))) return failure();
    const WalkResult walked = program.walk([&](Operation* op) {
      if (auto slice = dyn_cast<spmd::OwnSliceOp>(op)) {
        named::Builder b(slice);
        IRRewriter(b).replaceOp(slice, gatherOwnSlice(b, layout, slice).value);
      } else if (spmd::isCollective(op) && !isa<spmd::AllReduceOp>(op)) {
        refuse(op->getLoc())
            << (isa<spmd::PermuteOp>(op)
                    ? "this shift moves entries between them"
                    : "this reshape mixes them; let them lead the dimensions that it merges");
        return WalkResult::interrupt();
      }
      return WalkResult::advance();
    });
    for (const InputOp input : program.getOps<InputOp>()) restoreWholeBatch(input, examples);
    if (walked.wasInterrupted()) return failure();
    for (const LayoutFault& fault : findLayoutFaults(program, devices)) {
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

  LogicalResult deferSums(ScanOp scan) {
    const auto sums = reductionsAlong(scan, axis);
    if (sums.empty()) return success();
    const Variance variance(program, layout);
    Deferral deferral(scan, sums, axis, variance);
    if (Operation* obstacle = deferral.obstacle()) {
      const auto* culprit = llvm::find_if(
          sums, [&](auto sum) { return Deferral(scan, sum, axis, variance).obstacle(); });
      return refuseSum(culprit == sums.end() ? sums.front() : *culprit, obstacle);
    }
    deferral.apply();
    for (Value result : deferral.results()) {
      const Value sum = builderAfter(result).allReduce(Reduction::sum, result, {axis});
      result.replaceAllUsesExcept(sum, sum.getDefiningOp());
    }
    return success();
  }

  static LogicalResult refuseSum(spmd::AllReduceOp sum, Operation* reader) {
    Operation* source = sum.getX().getDefiningOp();
    StringRef name = isa<ScanOp>(source) ? "stack" : nameOf(source);
    if (isa<ReduceOp>(source)) name = stringifyReduction(sum.getReduction());
    InFlightDiagnostic error = refuse(sum.getLoc());
    error << "this " << name << " combines the examples, and each of them then needs its result";
    error.attachNote(reader->getLoc()) << "the result is needed by " << nameOf(reader);
    return error;
  }

  /// The ops that the model's results are computed by, without the last steps to a gradient.
  DenseSet<Operation*> findModel() {
    SmallVector<Operation*> results;
    for (OutputOp output : program.getOps<OutputOp>()) {
      if (output.getOutcome() == Outcome::grad_norm) continue;
      Operation* op = output.getValue().getDefiningOp();
      while (output.getOutcome() == Outcome::gradient &&
             (isa<RegroupOp, ReshapeOp>(op) ||
              (isa<MulOp>(op) && dimsOf(op->getOperand(1)).empty()))) {
        results.push_back(op->getOperands().back().getDefiningOp());
        op = op->getOperand(0).getDefiningOp();
      }
      results.push_back(op);
    }
    return withDependencies(results);
  }

  /// Ops that follow the last microbatch get what they read of the loop from an accumulation.
  LogicalResult separateUpdate() {
    const Variance variance(program, layout);
    const DenseSet<Operation*> model = findModel();
    // A sum that only inputs go into can be taken ahead of the loop. Any other is known too late.
    DenseSet<Operation*> learned, inLoop;
    DenseMap<Operation*, spmd::AllReduceOp> waitsFor;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*program.getBody()))) {
      const SetVector<Value> reads = readsOf(op);
      auto readsFrom = [&](const DenseSet<Operation*>& ops) {
        return llvm::any_of(reads, [&](Value read) { return ops.contains(read.getDefiningOp()); });
      };
      spmd::AllReduceOp late;
      for (const Value read : reads) late = late ? late : waitsFor.lookup(read.getDefiningOp());
      const bool isStaged = !stageAxesOf(op, devices).empty();
      const bool repeats = isStaged || isa<spmd::CoordinateOp, spmd::OwnSliceOp>(op) ||
                           llvm::any_of(reads, [&](Value v) { return variance.varies(v, axis); });
      if (isa<VariableOp>(op) || isStaged || readsFrom(learned)) learned.insert(op);

      if (late && (repeats || isa<spmd::AllReduceOp>(op))) return refuseSum(late, op);
      if (auto sum = dyn_cast<spmd::AllReduceOp>(op)) {
        if (learned.contains(op)) waitsFor[op] = sum;
      } else if (repeats || (!late && model.contains(op) && readsFrom(inLoop))) {
        if (failed(checkStaysOnStage(op))) return failure();
        inLoop.insert(op);
      } else {
        if (late) waitsFor[op] = late;
        for (const Value read : reads) {
          if (inLoop.contains(read.getDefiningOp())) readAfterLoop(op, read);
        }
      }
    }
    return success();
  }

  /// A stage runs a microbatch alone, so only its scans can work on tensors that hold all layers.
  LogicalResult checkStaysOnStage(Operation* op) {
    if (!stageAxesOf(op, devices).empty()) return success();
    const Axes stages = pipelineAxes(program, devices);
    for (const Value value : llvm::concat<Value>(readsOf(op).takeVector(), op->getResults())) {
      for (const Dimension dim : dimsOf(value)) {
        if (stages.empty() || devices.splittingAxesOf(dim.name.getValue()) != stages) continue;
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
      OpOperand* slice = stackedInto(value);
      if (program.getMicrobatches() > 1 && slice != nullptr) {
        named::Builder b(slice->getOwner());
        slice->set(onFirstOnly(b(slice->get()), axis));
      } else if (program.getMicrobatches() > 1) {
        LocalBuilder b = builderAfter(value);
        first = onFirstOnly(b(value), axis);
      }
      kept = builderAfter(first).allReduce(Reduction::sum, first, {axis});
    }
    value.replaceUsesWithIf(kept,
                            [&](OpOperand& use) { return reader->isAncestor(use.getOwner()); });
  }

  LocalBuilder builderAfter(Value value) const {
    LocalBuilder b(layout, value.getLoc());
    b.setInsertionPointAfterValue(value);
    return b;
  }

  ProgramOp program;
  const Layout devices;
  /// Its rules split only over the microbatches.
  Layout layout;
  int64_t axis;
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
