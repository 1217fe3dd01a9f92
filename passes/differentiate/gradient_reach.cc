#include "passes/differentiate/gradient_reach.h"

#include "ir/named/dataflow.h"
#include "passes/common/dependencies.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// The active values that one layer computes `pending` from.
DenseSet<Value> reachedInLayer(ScanOp scan, SmallVector<Value> pending,
                               const DenseSet<Value>& active) {
  DenseSet<Value> reached;
  while (!pending.empty()) {
    const Value value = pending.pop_back_val();
    if (!active.contains(value) || !reached.insert(value).second) continue;
    Operation* op = value.getDefiningOp();
    if (op == nullptr || op->getParentOp() != scan) continue;
    if (auto custom = dyn_cast<CustomGradientOp>(op)) {
      llvm::append_range(pending, custom.getInputs());
    } else {
      llvm::append_range(pending, readsOf(op));
    }
  }
  return reached;
}

}  // namespace

DenseSet<Value> activeValues(ValueRange sources) {
  return withDependents(sources, [](Value value) {
    return typeOf(value).isFloat() &&
           !isa_and_present<StopGradientOp, FloorOp>(value.getDefiningOp());
  });
}

ScanReach::ScanReach(ScanOp scan, const DenseSet<Value>& active,
                     function_ref<bool(Value)> hasCotangent)
    : inSomeLayer(scan.getNumCarried(), false), inEveryLayer(scan.getNumCarried(), true) {
  const ValueRange yielded = scan.getYield()->getOperands();
  BitVector state(scan.getNumCarried());
  SmallVector<Value> stacked;
  for (const OpResult result : scan->getResults()) {
    const unsigned i = result.getResultNumber();
    if (!hasCotangent(result)) continue;
    if (i < scan.getNumCarried()) {
      state.set(i);
    } else {
      stacked.push_back(yielded[i]);
    }
  }

  // Once a state comes again, the remaining layers only go round the same cycle.
  const size_t layers = scan.getSize();
  SetVector<BitVector> states;
  while (states.size() < layers && states.insert(state)) {
    inSomeLayer |= state;
    inEveryLayer &= state;
    SmallVector<Value> seeds = stacked;
    for (const unsigned i : state.set_bits()) seeds.push_back(yielded[i]);
    const DenseSet<Value> reached = reachedInLayer(scan, seeds, active);
    values.insert_range(reached);
    for (const auto [i, taken] : llvm::enumerate(scan.getCarried())) {
      state[i] = reached.contains(taken);
    }
  }
  const ArrayRef<BitVector> cycle(llvm::find(states, state), states.end());
  atInit = cycle.empty() ? state : cycle[(layers - states.size()) % cycle.size()];
}

}  // namespace meshc
