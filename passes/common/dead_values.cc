#include "passes/common/dead_values.h"

#include "ir/named/dataflow.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool hasEffect(Operation* op) { return !isa<ScanOp, YieldOp>(op) && !wouldOpBeTriviallyDead(op); }

class Pruner {
 public:
  explicit Pruner(FunctionOp function) {
    SmallVector<Value> pending;
    function.walk([&](Operation* op) {
      if (hasEffect(op)) llvm::append_range(pending, op->getOperands());
    });
    while (!pending.empty()) {
      const Value value = pending.pop_back_val();
      if (!live.insert(value).second) continue;
      for (OpOperand* source : flowsFrom(value)) pending.push_back(source->get());
      // Even if no layer reads it, a carried value needs something to start from.
      if (const Value argument = carriedAs(value)) pending.push_back(argument);
    }
  }

  /// From the last op back, so that nothing uses what is erased.
  void prune(Block& block) {
    for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
      auto isLive = [&](Value result) { return live.contains(result); };
      if (!isa<YieldOp>(op) && !hasEffect(&op) && llvm::none_of(op.getResults(), isLive) &&
          !writesCache(&op)) {
        op.erase();
      } else if (auto scan = dyn_cast<ScanOp>(op)) {
        prune(scan);
      } else {
        for (Region& region : op.getRegions()) prune(region.front());
      }
    }
  }

 private:
  void prune(ScanOp scan) {
    const unsigned carried = scan.getNumCarried();
    BitVector deadArguments, deadResults;
    SmallVector<Value> inits, stacks, results;
    for (const auto [i, argument] : llvm::enumerate(scan.getBody()->getArguments())) {
      deadArguments.push_back(!live.contains(argument));
      if (!deadArguments[i]) (i < carried ? inits : stacks).push_back(scan.getOperand(i));
    }
    for (const auto [i, result] : llvm::enumerate(scan.getResults())) {
      deadResults.push_back(i < carried ? deadArguments.test(i) : !live.contains(result));
      if (!deadResults[i]) results.push_back(result);
    }
    scan.getYield()->eraseOperands(deadResults);
    prune(*scan.getBody());
    scan.getBody()->eraseArguments(deadArguments);

    named::Builder b(scan);
    auto pruned = ScanOp::create(b, ValueRange(results).getTypes(), scan.getKind(), inits, stacks,
                                 scan.getDim(), scan.getSize(), scan.getId(), scan.getReverse(),
                                 scan.getAdjoint(), scan.getUnpaddedAttr());
    pruned.getRegion().takeBody(scan.getRegion());
    IRRewriter(b).replaceAllUsesWith(results, pruned.getResults());
    scan.erase();
  }

  DenseSet<Value> live;
};

}  // namespace

void eraseDeadValues(FunctionOp function) {
  // What every layer only hands on, such as a mask, need not wait for the layers.
  for (ScanOp scan : function.getOps<ScanOp>()) {
    for (auto [init, taken, yielded, result] :
         llvm::zip(scan.getInits(), scan.getCarried(), scan.getYield()->getOperands(),
                   scan.getResults())) {
      if (yielded == taken) result.replaceAllUsesWith(init);
    }
  }
  Pruner(function).prune(*function.getBody());
}

}  // namespace meshc
