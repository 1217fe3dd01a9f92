// Stacks, whose layers each have their own parameters, and scans, whose positions share them.

#include "ir/dsl/recorder.h"
#include "ir/dsl/state.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

std::vector<Tensor> wrapAll(Recorder& r, mlir::ValueRange values) {
  std::vector<Tensor> tensors;
  for (const Value value : values) tensors.push_back(r.wrap(value));
  return tensors;
}

/// Further ops go to its body.
ScanOp openLoop(Recorder& r, LoopKind kind, Dimension dim, const std::vector<Tensor>& carried) {
  for (mlir::Operation* open : r.openBlocks()) {
    if (auto outer = llvm::dyn_cast<ScanOp>(open); outer && outer.getDimAttr() == dim.name) {
      r.fail("this runs along {0} inside a {1} that does too; give one another dimension",
             dim.name.getValue(), wordForBlock(outer));
    }
  }
  const auto inits = llvm::map_to_vector(carried, [&](Tensor x) { return r.value(x).value; });
  ScanOp loop = ScanOp::createEmpty(r.b, kind, dim, inits, r.stacks++);
  r.b.setInsertionPointToEnd(loop.getBody());
  return loop;
}

/// Gives the loop's results: what it carries, and then a stack of each of `outputs`.
mlir::ValueRange closeLoop(Recorder& r, ScanOp loop, const std::vector<Tensor>& carried,
                           mlir::ValueRange outputs) {
  const bool isStack = loop.getKind() == LoopKind::layers;
  const char* body = isStack ? "block" : "step";
  if (carried.size() != loop.getNumCarried()) {
    r.fail("the {0} takes {1} {2}tensors but returns {3}", body, loop.getNumCarried(),
           isStack ? "" : "carried ", carried.size());
  }
  llvm::SmallVector<Value> next;
  for (const auto [init, result] : llvm::zip(loop.getInits(), carried)) {
    const Expr x = r.value(result, elementOf(init));
    if (!sameSet(dimsOf(x), dimsOf(init))) {
      r.fail("the {0} takes {1} but returns {2}; each {3} must return the shape that it takes",
             body, r.describe(dimsOf(init)), r.describe(dimsOf(x)), isStack ? "layer" : "position");
    }
    next.push_back(named::broadcast(x, dimsOf(init)));
  }
  auto yield = YieldOp::create(r.b, llvm::to_vector(llvm::concat<Value>(next, outputs)));
  loop.getBody()->walk([&](mlir::Operation* op) {
    for (const Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      if (!has(dimsOf(value), loop.getDimAttr())) continue;
      r.b.setLoc(op->getLoc());
      r.fail("a tensor inside the {0} has its dimension {1}; {2}rename that first",
             wordForBlock(loop), loop.getDim(), isStack ? "" : "give it as an input, or ");
    }
  });
  if (!outputs.empty()) {
    yield->setOperands(next);
    mlir::IRRewriter rewriter(r.b);
    loop = loop.alsoStacking(rewriter, outputs);
  }
  r.b.setInsertionPointAfter(loop);
  return loop.getResults();
}

}  // namespace

Tensor Model::stack(const Dim& layers, Tensor x, const std::function<Tensor(Tensor)>& block,
                    Where where) {
  auto one = [&](const std::vector<Tensor>& carried) { return std::vector{block(carried[0])}; };
  return stack(layers, std::vector{x}, one, where)[0];
}

std::vector<Tensor> Model::stack(
    const Dim& layers, const std::vector<Tensor>& carried,
    const std::function<std::vector<Tensor>(std::vector<Tensor>)>& block, Where where) {
  Recorder& r = Recorder::at(where);
  if (r.stack) r.fail("a stack cannot hold another; repeat the inner block with a C++ loop");
  if (layers.size > kMaxLayers) {
    r.fail("the stack has {0} layers; the limit is {1}", layers.size, kMaxLayers);
  }
  r.stack = openLoop(r, LoopKind::layers, r.dimension(layers), carried);
  if (r.stack.canBePipeline()) {
    r.program.setStackDimsAttr(
        withEntry(r.program.getStackDimsAttr(), layers.name, r.b.getUnitAttr()));
  }
  const std::vector<Tensor> next = block(wrapAll(r, r.stack.getCarried()));

  Recorder::at(where);
  const auto states = statesAssignedIn(r, r.stack);
  const mlir::ValueRange results =
      closeLoop(r, std::exchange(r.stack, nullptr), next,
                llvm::map_to_vector(states, [](Recorder::State* state) { return state->next; }));
  for (const auto [state, all] : llvm::zip(states, results.take_back(states.size())))
    state->next = all;
  return wrapAll(r, results.take_front(carried.size()));
}

Tensor Model::layer_index(Where where) {
  Recorder& r = Recorder::at(where);
  if (!r.stack) r.fail("layer_index has a value only inside the block of a stack");
  return r.wrap(r.stack.sliceOf(r.outsideStack().iota(r.stack.getDimension()).value));
}

Scanned Model::scan(const Dim& dim, const std::vector<Tensor>& carried,
                    const std::vector<Tensor>& inputs, const ScanStep& step, Direction direction,
                    Where where) {
  Recorder& r = Recorder::at(where);
  const Dimension along = r.dimension(dim);
  for (const Tensor x : carried) {
    if (has(dimsOf(r.value(x)), along.name)) {
      r.fail("the scan cannot carry {0}, which has its dimension {1}; give that as an input",
             r.describe(dimsOf(r.value(x))), dim.name);
    }
    // The backward pass stacks it.
    r.checkLimits(join(along, dimsOf(r.value(x))));
  }
  const auto stacks = llvm::map_to_vector(inputs, [&](Tensor input) {
    const Expr x = r.value(input);
    return named::broadcast(x, join(r.dimensionOf(x, dim), without(dimsOf(x), along))).value;
  });
  ScanOp loop = openLoop(r, LoopKind::time, along, carried);
  loop.setReverse(direction == Direction::reverse);
  const auto slices = llvm::map_to_vector(stacks, [&](Value stack) { return loop.sliceOf(stack); });
  const Scanned next = step(wrapAll(r, loop.getCarried()), wrapAll(r, slices));

  Recorder::at(where);
  const mlir::ValueRange results =
      closeLoop(r, loop, next.carried,
                llvm::map_to_vector(next.outputs, [&](Tensor x) { return r.value(x).value; }));
  return {wrapAll(r, results.take_front(carried.size())),
          wrapAll(r, results.drop_front(carried.size()))};
}

}  // namespace meshc
