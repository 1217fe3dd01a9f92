#include "mlir/IR/IRMapping.h"
#include "passes/common/dependencies.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "passes/passes.h.inc"

namespace {

using Cotangents = DenseMap<Value, Value>;

/// Each scan's last results must be the values that it carried into each layer.
class Differentiator {
 public:
  Differentiator(named::Builder& b, ValueRange sources)
      : b(b), active(sources.begin(), sources.end()) {}

  /// Extends `cotangents` from the results of `ops` to their operands.
  void backpropagate(ArrayRef<Operation*> ops, Cotangents& cotangents) {
    for (Operation* op : ops) markActive(op);
    for (Operation* op : llvm::reverse(ops)) {
      auto matters = [&](Value v) { return active.contains(v) && cotangents.contains(v); };
      if (llvm::none_of(op->getResults(), matters)) continue;
      b.setLoc(op->getLoc());
      if (auto scan = dyn_cast<ScanOp>(op)) {
        backpropagateScan(scan, cotangents);
      } else if (auto differentiable = dyn_cast<Differentiable>(op)) {
        const Expr g = b(cotangents.lookup(op->getResult(0)));
        for (const auto [i, operand] : llvm::enumerate(op->getOperands())) {
          if (!active.contains(operand)) continue;
          accumulate(cotangents, operand, differentiable.derivative(i, g));
        }
      } else if (op->getNumOperands() != 0) {
        op->emitOpError("has no derivative");
        failed = true;
      }
    }
  }

  void accumulate(Cotangents& cotangents, Value value, Value term) {
    if (!term || !active.contains(value)) return;
    const Expr fitted = sumTo(b(term), dimsOf(value));
    Value& total = cotangents[value];
    total = total ? b(total) + fitted : fitted;
  }

  Value cotangentOf(const Cotangents& cotangents, Value value) {
    const Value known = cotangents.lookup(value);
    return known ? known : b.zeros(typeOf(value));
  }

  void markActive(Operation* op) {
    auto isActive = [&](Value value) { return active.contains(value); };
    auto scan = dyn_cast<ScanOp>(op);
    if (llvm::none_of(op->getOperands(), isActive) &&
        !(scan && llvm::any_of(capturesOf(scan), isActive))) {
      return;
    }
    for (const Value result : op->getResults()) {
      if (typeOf(result).isFloat()) active.insert(result);
    }
  }

  bool failed = false;

 private:
  /// The reverse scan carries the cotangents of the carried floats, then the running cotangent of
  /// each value that the body reads from outside.
  void backpropagateScan(ScanOp forward, Cotangents& outer) {
    const unsigned count = forward.getNumCarried();
    const auto floats = llvm::filter_to_vector(
        llvm::seq(count), [&](unsigned i) { return typeOf(forward.getResult(i)).isFloat(); });
    const auto captures = llvm::filter_to_vector(
        capturesOf(forward), [&](Value value) { return active.contains(value); });
    SmallVector<Value> inits;
    for (const unsigned i : floats) inits.push_back(cotangentOf(outer, forward.getResult(i)));
    for (const Value capture : captures) inits.push_back(cotangentOf(outer, capture));
    ScanOp reverse = ScanOp::createEmpty(b, forward.getDimension(), inits, forward.getId(), true);
    const auto incoming = llvm::to_vector(reverse.getCarried());

    b.setInsertionPointToEnd(reverse.getBody());
    IRMapping again;
    const ValueRange history = forward.getResults().take_back(count);
    for (const auto [carried, stack] : llvm::zip(forward.getCarried(), history)) {
      again.map(carried, reverse.sliceOf(stack));
    }
    for (const unsigned i : floats) active.insert(again.lookup(forward.getCarried()[i]));
    llvm::MapVector<Value, Value> activeSlices;
    for (const auto [slice, stack] : llvm::zip(forward.getSlices(), forward.getStacks())) {
      again.map(slice, reverse.sliceOf(stack));
      if (active.contains(stack)) active.insert(activeSlices[stack] = again.lookup(slice));
    }
    SmallVector<Operation*> body;
    for (Operation& op : forward.getBody()->without_terminator()) {
      markActive(body.emplace_back(b.clone(op, again)));
    }

    Cotangents inner;
    auto seed = [&](unsigned result, Value g) {
      accumulate(inner, again.lookupOrDefault(forward.getYield()->getOperand(result)), g);
    };
    for (const auto [capture, g] : llvm::zip(captures, llvm::drop_begin(incoming, floats.size()))) {
      inner[capture] = g;
    }
    for (const auto [i, g] : llvm::zip(floats, incoming)) seed(i, g);
    for (unsigned i = count; i < forward.getNumResults(); ++i) {
      if (const Value g = outer.lookup(forward.getResult(i))) seed(i, reverse.sliceOf(g));
    }
    backpropagate(body, inner);

    b.setLoc(forward.getLoc());
    SmallVector<Value> next, stacked;
    for (const unsigned i : floats) {
      next.push_back(cotangentOf(inner, again.lookup(forward.getCarried()[i])));
    }
    for (const Value capture : captures) next.push_back(inner.lookup(capture));
    for (const auto& [stack, slice] : activeSlices) stacked.push_back(cotangentOf(inner, slice));
    YieldOp::create(b, next);
    IRRewriter rewriter(b);
    reverse = reverse.alsoStacking(rewriter, stacked);
    b.setInsertionPointAfter(reverse);

    const ValueRange results = reverse.getResults();
    for (const auto [capture, g] : llvm::zip(captures, results.drop_front(floats.size()))) {
      outer[capture] = g;
    }
    for (const auto [i, g] : llvm::zip(floats, results))
      accumulate(outer, forward.getInits()[i], g);
    for (const auto [entry, g] : llvm::zip(activeSlices, results.take_back(stacked.size()))) {
      accumulate(outer, entry.first, g);
    }
  }

  named::Builder& b;
  /// The floats that depend on a source.
  DenseSet<Value> active;
};

struct DifferentiatePass : impl::DifferentiateBase<DifferentiatePass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    IRRewriter rewriter(&getContext());
    program.walk([&](ScanOp scan) { scan.alsoStacking(rewriter, scan.getCarried()); });

    for (GradientsOp op : llvm::make_early_inc_range(program.getOps<GradientsOp>())) {
      const auto earlier = llvm::to_vector(llvm::make_pointer_range(
          llvm::make_range(program.getBody()->begin(), op->getIterator())));
      named::Builder b(op);
      Differentiator differentiator(b, op.getValues());
      const Expr one = b(op.getLoss()).literal(1);
      const Expr scale =
          program.scalesLoss() ? b(ScalarOp::create(b, one.value.getType(), "loss_scale")) : one;
      Cotangents cotangents{{op.getLoss(), scale}};
      differentiator.backpropagate(earlier, cotangents);
      if (differentiator.failed) return signalPassFailure();
      rewriter.replaceOp(op, llvm::map_to_vector(op.getValues(), [&](Value value) {
                           const Value g = differentiator.cotangentOf(cotangents, value);
                           return program.scalesLoss() ? (b(g) * (one / scale)).value : g;
                         }));
    }
  }
};

}  // namespace
}  // namespace meshc
