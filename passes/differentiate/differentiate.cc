// A value that the loss does not depend on has no cotangent, rather than one of zeros: a zero times
// an infinite derivative would be NaN.

#include "mlir/IR/IRMapping.h"
#include "passes/common/dependencies.h"
#include "passes/differentiate/gradient_reach.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "passes/passes.h.inc"

namespace {

struct Cotangent {
  Value value;
  /// Set if only some layers of a scan have this cotangent: a boolean that tells which. In the
  /// others, `value` is zero.
  Value exists;
};
using Cotangents = DenseMap<Value, Cotangent>;

/// Each scan's last results must be the values that it carried into each layer.
class Differentiator {
 public:
  Differentiator(named::Builder& b, ValueRange sources, Value scale)
      : b(b), active(activeValues(sources)), scale(scale) {}

  /// Extends `cotangents` from the results of `ops` to their operands.
  void backpropagate(ArrayRef<Operation*> ops, Cotangents& cotangents) {
    for (Operation* op : llvm::reverse(ops)) {
      auto matters = [&](Value v) { return active.contains(v) && cotangents.contains(v); };
      if (llvm::none_of(op->getResults(), matters)) continue;
      b.setLoc(op->getLoc());
      if (auto scan = dyn_cast<ScanOp>(op)) {
        backpropagateScan(scan, cotangents);
      } else if (auto custom = dyn_cast<CustomGradientOp>(op)) {
        backpropagateCustom(custom, cotangents);
      } else if (auto differentiable = dyn_cast<Differentiable>(op)) {
        const auto [g, exists] = cotangents.lookup(op->getResult(0));
        for (const auto [i, operand] : llvm::enumerate(op->getOperands())) {
          if (!active.contains(operand)) continue;
          Value term = differentiable.derivative(i, b(g));
          if (term && exists) term = select(b(exists), b(term), 0);
          accumulate(cotangents, operand, {term, exists});
        }
      } else if (op->getNumOperands() != 0) {
        op->emitOpError("has no derivative");
        failed = true;
      }
    }
  }

  Value cotangentOf(const Cotangents& cotangents, Value value) {
    const Value known = cotangents.lookup(value).value;
    return known ? known : b.zeros(typeOf(value));
  }

  bool failed = false;

 private:
  void accumulate(Cotangents& cotangents, Value value, Cotangent term) {
    if (!term.value || !active.contains(value)) return;
    term.value = sumTo(b(term.value), dimsOf(value));
    const auto [entry, isFirst] = cotangents.try_emplace(value, term);
    if (isFirst) return;
    auto& [total, exists] = entry->second;
    total = b(total) + b(term.value);
    if (!exists || exists == term.exists) return;
    exists = term.exists ? apply<OrOp>(b(exists), b(term.exists)).value : Value();
  }

  Value boolean(bool value) { return b.constant(value ? 1 : 0, b.getI1Type()); }

  /// The body need not be linear, so it must not see the loss scale.
  void backpropagateCustom(CustomGradientOp custom, Cotangents& cotangents) {
    const auto [g, exists] = cotangents.lookup(custom);
    IRMapping inlined;
    inlined.map(custom.getBody()->getArgument(0), scale ? (b(g) / b(scale)).value : g);
    for (Operation& op : custom.getBody()->without_terminator()) b.clone(op, inlined);
    for (const auto [input, own] :
         llvm::zip(custom.getInputs(), custom.getBody()->getTerminator()->getOperands())) {
      Expr term = b(inlined.lookupOrDefault(own));
      if (scale) term = term * b(scale);
      if (exists) term = select(b(exists), term, 0);
      accumulate(cotangents, input, {term, exists});
    }
  }

  /// Fills the body of `reverse` with that of `forward`, and gives the new ops.
  SmallVector<Operation*> repeatBody(ScanOp forward, ScanOp reverse, IRMapping& again) {
    const ValueRange history = forward.getResults().take_back(forward.getNumCarried());
    const auto stacks = llvm::to_vector(llvm::concat<Value>(history, forward.getStacks()));
    for (const auto [argument, stack] : llvm::zip(forward.getBody()->getArguments(), stacks)) {
      again.map(argument, reverse.sliceOf(stack));
    }
    SmallVector<Operation*> body;
    for (Operation& op : forward.getBody()->without_terminator()) {
      body.push_back(b.clone(op, again));
    }
    for (const auto& [original, repeated] : again.getValueMap()) {
      if (active.contains(original)) active.insert(repeated);
    }
    return body;
  }

  /// The reverse scan carries the cotangents of the carried values, then the running cotangent of
  /// each value that the body reads from outside, then whether each of the first ones exists, for
  /// those that only some layers have.
  void backpropagateScan(ScanOp forward, Cotangents& outer) {
    const ScanReach reach(forward, active, [&](Value result) { return outer.contains(result); });
    auto isReached = [&](Value value) { return reach.values.contains(value); };
    const auto captures = llvm::filter_to_vector(capturesOf(forward), isReached);
    SmallVector<unsigned> carried, occasional;
    for (const unsigned i : llvm::seq(forward.getNumCarried())) {
      if (reach.inSomeLayer[i] || reach.atInit[i]) carried.push_back(i);
      if (reach.inSomeLayer[i] && !reach.inEveryLayer[i]) occasional.push_back(i);
    }
    SmallVector<Value> inits;
    for (const unsigned i : carried) inits.push_back(cotangentOf(outer, forward.getResult(i)));
    for (const Value capture : captures) inits.push_back(cotangentOf(outer, capture));
    for (const unsigned i : occasional) {
      inits.push_back(boolean(outer.contains(forward.getResult(i))));
    }
    ScanOp reverse =
        ScanOp::createEmpty(b, forward.getKind(), forward.getDimension(), inits, forward.getId());
    reverse.setAdjoint(true);
    reverse.setReverse(!forward.getReverse());
    const auto arguments = llvm::to_vector(reverse.getCarried());
    const ArrayRef<Value> incoming = arguments;

    b.setInsertionPointToEnd(reverse.getBody());
    IRMapping again;
    const SmallVector<Operation*> body = repeatBody(forward, reverse, again);
    Cotangents inner;
    auto seed = [&](unsigned result, Cotangent g) {
      accumulate(inner, again.lookupOrDefault(forward.getYield()->getOperand(result)), g);
    };
    for (const auto [capture, g] : llvm::zip(captures, incoming.drop_front(carried.size()))) {
      inner[capture] = {g};
    }
    ArrayRef<Value> flags = incoming.take_back(occasional.size());
    for (const auto [i, g] : llvm::zip(carried, incoming)) {
      if (reach.inSomeLayer[i])
        seed(i, {g, reach.inEveryLayer[i] ? Value() : flags.consume_front()});
    }
    for (const unsigned i : llvm::seq(forward.getNumCarried(), forward.getNumResults())) {
      if (const Value g = outer.lookup(forward.getResult(i)).value) seed(i, {reverse.sliceOf(g)});
    }
    backpropagate(body, inner);

    b.setLoc(forward.getLoc());
    SmallVector<Value> next, stacked;
    auto repeated = [&](unsigned i) { return again.lookup(forward.getCarried()[i]); };
    for (const unsigned i : carried) next.push_back(cotangentOf(inner, repeated(i)));
    for (const Value capture : captures) next.push_back(inner.lookup(capture).value);
    for (const unsigned i : occasional) {
      const auto [g, exists] = inner.lookup(repeated(i));
      next.push_back(exists ? exists : boolean(g != nullptr));
    }
    SetVector<Value> stacks;
    for (const auto [slice, stack] : llvm::zip(forward.getSlices(), forward.getStacks())) {
      if (isReached(slice) && stacks.insert(stack)) {
        stacked.push_back(cotangentOf(inner, again.lookup(slice)));
      }
    }
    YieldOp::create(b, next);
    IRRewriter rewriter(b);
    reverse = reverse.alsoStacking(rewriter, stacked);
    b.setInsertionPointAfter(reverse);

    const ValueRange results = reverse.getResults();
    for (const auto [capture, g] : llvm::zip(captures, results.drop_front(carried.size()))) {
      outer[capture] = {g};
    }
    for (const auto [i, g] : llvm::zip(carried, results)) {
      if (reach.atInit[i]) accumulate(outer, forward.getInits()[i], {g});
    }
    for (const auto [stack, g] : llvm::zip(stacks, results.take_back(stacked.size()))) {
      accumulate(outer, stack, {g});
    }
  }

  named::Builder& b;
  DenseSet<Value> active;
  /// Of the loss, if it has one.
  Value scale;
};

struct DifferentiatePass : impl::DifferentiateBase<DifferentiatePass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    if (!getOperation().getOps<GradientsOp>().empty()) expandGradients(rewriter);
    getOperation().walk([&](CustomGradientOp op) { rewriter.replaceOp(op, op.getValue()); });
  }

  void expandGradients(IRRewriter& rewriter) {
    FunctionOp function = getOperation();
    function.walk([&](ScanOp scan) { scan.alsoStacking(rewriter, scan.getCarried()); });

    for (GradientsOp op : llvm::make_early_inc_range(function.getOps<GradientsOp>())) {
      const auto earlier = llvm::to_vector(llvm::make_pointer_range(
          llvm::make_range(function.getBody()->begin(), op->getIterator())));
      named::Builder b(op);
      Differentiator differentiator(b, op.getValues(), op.getScale());
      const Value seed = op.getScale() ? op.getScale() : b(op.getLoss()).literal(1).value;
      Cotangents cotangents{{op.getLoss(), {seed}}};
      differentiator.backpropagate(earlier, cotangents);
      if (differentiator.failed) return signalPassFailure();
      rewriter.replaceOp(op, llvm::map_to_vector(op.getValues(), [&](Value value) {
                           return differentiator.cotangentOf(cotangents, value);
                         }));
    }
  }
};

}  // namespace
}  // namespace meshc
