#include "ir/named/dataflow.h"
#include "mlir/IR/IRMapping.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_BATCHSCANINPUTS
#include "passes/passes.h.inc"

namespace {

/// A cell's gates are a few times its state. A scan whose products are far larger, as those of a
/// loss in chunks are, is there to save their memory.
constexpr int64_t kMostEntriesPerCarried = 8;

class InputBatcher {
 public:
  explicit InputBatcher(ScanOp scan) : scan(scan), b(scan) {
    for (const auto [slice, stack] : llvm::zip(scan.getSlices(), scan.getStacks())) {
      batched.map(slice, stack);
      varying.insert(slice);
    }
    waiting.insert_range(scan.getCarried());
    for (const Value carried : scan.getCarried())
      room += kMostEntriesPerCarried * entriesOf(dimsOf(carried));
  }

  void run() {
    SetVector<Value> chosen;
    for (Operation& op : scan.getBody()->without_terminator()) {
      auto readsAny = [&](const DenseSet<Value>& values) {
        return llvm::any_of(op.getOperands(), [&](Value x) { return values.contains(x); });
      };
      if (!takesAnotherDimension(&op) || readsAny(waiting)) {
        waiting.insert_range(op.getResults());
        continue;
      }
      if (!readsAny(varying)) continue;
      const Value result = op.getResult(0);
      varying.insert(result);
      // A bias goes with its product.
      auto isChosenTerm = [&](Value x) { return x.hasOneUse() && chosen.contains(x); };
      if ((isa<EinsumOp, GatherOp>(op) ||
           (isa<AddOp>(op) && llvm::any_of(op.getOperands(), isChosenTerm))) &&
          entriesOf(dimsOf(result)) <= room) {
        chosen.insert(result);
      }
    }
    const DenseSet<Value> needed = withSources(chosen.getArrayRef(), [&](Value value) {
      return isa<OpResult>(value) && value.getParentBlock() == scan.getBody();
    });
    for (Operation& op : scan.getBody()->without_terminator()) {
      if (op.getNumResults() == 1 && needed.contains(op.getResult(0))) batch(&op);
    }
    for (Value value : llvm::reverse(chosen)) {
      if (!value.use_empty()) value.replaceAllUsesWith(scan.sliceOf(batched.lookup(value)));
      value.getDefiningOp()->erase();
    }
  }

 private:
  /// Whether `op` treats a further first dimension as so many independent cases.
  static bool takesAnotherDimension(Operation* op) {
    return (op->hasTrait<Entrywise>() ||
            isa<ConstantOp, IotaOp, BroadcastOp, ReshapeOp, SliceOp, ReduceOp, EinsumOp, GatherOp>(
                op)) &&
           dimsOf(op->getResult(0)).size() < kMaxTensorRank;
  }

  void batch(Operation* op) {
    const Value result = op->getResult(0);
    const Dims dims = join(scan.getDimension(), dimsOf(result));
    b.setLoc(op->getLoc());
    if (auto lookup = dyn_cast<GatherOp>(op); lookup && varying.contains(result)) {
      const Expr rows = gather(b(batched.lookupOrDefault(lookup.getTable())),
                               b(batched.lookupOrDefault(lookup.getIds())), lookup.getDimAttr());
      return batched.map(result, broadcast(rows, dims).value);
    }
    Value copy = b.clone(*op, batched)->getResult(0);
    if (varying.contains(result)) copy.setType(typeOf(result).withDims(dims));
  }

  ScanOp scan;
  named::Builder b;
  /// Values that must wait for their turn, and of the others, those that differ between positions.
  DenseSet<Value> waiting, varying;
  /// From a value of the body to that of all positions.
  IRMapping batched;
  double room = 0;
};

struct BatchScanInputsPass : impl::BatchScanInputsBase<BatchScanInputsPass> {
  void runOnOperation() override {
    if (getOperation().getProgram().getRecompute() == Recompute::full)
      return markAllAnalysesPreserved();
    for (ScanOp scan : allOps<ScanOp>(getOperation())) {
      if (scan.getKind() == LoopKind::time) InputBatcher(scan).run();
    }
  }
};

}  // namespace
}  // namespace meshc
