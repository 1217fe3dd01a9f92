// Most ops treat all positions alike, and so work in any order. An iota gives each slot's true
// position, which keeps rotations, masks and dropout as they were.

#include "passes/partition/mirroring.h"

#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/microbatches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Gathering no more than this takes about as long as any exchange.
constexpr double kNegligibleBytes = 1 << 20;

Dims dimsAround(Operation* op) {
  Dims dims;
  for (const Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    llvm::append_range(dims, dimsOf(value));
  return dims;
}

/// The dimensions along which it matters to `op` where an entry lies.
Dims positionalDims(Operation* op) {
  return TypeSwitch<Operation*, Dims>(op)
      .Case<IotaOp, InputOp, ReadOp, AssignOp, OutputOp>(dimsAround)
      .Case<YieldOp, ScanOp, spmd::AllReduceOp>([](auto) { return Dims(); })
      .Case([](ReshapeOp reshape) {
        Dims from(dimsOf(reshape.getX())), to(dimsOf(reshape));
        for (const auto& [before, after] : reshape.getRenamedDims()) {
          llvm::erase(from, before);
          llvm::erase(to, after);
        }
        llvm::append_range(from, to);
        return from;
      })
      .Case([](RegroupOp regroup) {
        const DimsRef from = dimsOf(regroup.getX()), to = dimsOf(regroup);
        return Dims{without(from, to)[0], without(to, from)[0]};
      })
      .Case<AttentionOp, AttentionGradientOp>([](auto attention) {
        Dims dims;
        if (attention.getCausal())
          dims.push_back(*lookUp(dimsOf(attention.getQ()), attention.getQueryDimAttr()));
        if (attention.getCausal() || attention.getRandomKey() || attention.getFirstKey())
          dims.push_back(*lookUp(dimsOf(attention.getK()), attention.getKeyDimAttr()));
        return dims;
      })
      .Case([](Shardable shardable) {
        ShardingRule rule = shardable.getShardingRule();
        llvm::append_range(rule.ordered, rule.whole);
        return rule.ordered;
      })
      .Default(dimsAround);
}

class Mirroring {
 public:
  Mirroring(FunctionOp function, const DenseSet<DimensionKey>& names, const MirroredOrder& order,
            ArrayRef<Operation*> balanced)
      : function(function), names(names), order(order), balanced(balanced.begin(), balanced.end()) {
    function.walk([&](Operation* op) {
      if (!this->balanced.contains(op) && holdsAny(positionalDims(op))) inTrueOrder.insert(op);
    });
    function.walk([&](Operation* op) {
      for (OpOperand& use : op->getOpOperands()) {
        if (holdsAny(dimsOf(use.get())) && inTrueOrder.contains(op) != isInTrueOrder(use.get()))
          crossings[use.get()].push_back(&use);
      }
    });
  }

  /// No loop may run along the sequence, and a pipeline's stacks must go straight to their scans.
  bool isPossible() {
    const Layout layout = layoutOf(function);
    const Axes stages = pipelineAxes(function, layout);
    auto isStaged = [&](Dimension dim) {
      return !stages.empty() && layout.splittingAxesOf(dim.name.getValue()) == stages;
    };
    const WalkResult loops = function.walk([&](ScanOp scan) {
      return holds(scan.getDimension()) ? WalkResult::interrupt() : WalkResult::advance();
    });
    return !loops.wasInterrupted() && llvm::none_of(crossings.keys(), [&](Value value) {
      return llvm::any_of(dimsOf(value), isStaged);
    });
  }

  /// Ids and labels are far smaller than the keys and values, which travel anyway.
  bool pays() const {
    double gathered = 0, travelling = 0;
    for (const Value value : crossings.keys()) {
      if (!value.getDefiningOp<IotaOp>()) gathered += bytesInAllTurns(value);
    }
    for (Operation* op : balanced) {
      if (auto attention = dyn_cast<AttentionOp>(op))
        travelling += bytesInAllTurns(attention.getK()) + bytesInAllTurns(attention.getV());
    }
    return gathered <= std::max(travelling, kNegligibleBytes);
  }

  void apply() {
    for (const auto& [value, uses] : crossings) {
      const Value reordered = inOtherOrder(value);
      for (OpOperand* use : uses) use->set(reordered);
    }
  }

 private:
  bool holds(Dimension dim) const { return names.contains({dim.name, dim.size}); }
  bool holdsAny(DimsRef dims) const {
    return llvm::any_of(dims, [&](Dimension dim) { return holds(dim); });
  }
  bool isInTrueOrder(Value value) const { return inTrueOrder.contains(value.getDefiningOp()); }

  static double bytesInAllTurns(Value value) {
    return repeatsOf(&value.getParentBlock()->front()) *
           static_cast<double>(typeOf(value).getBytes());
  }

  Value inOtherOrder(Value value) const {
    named::Builder b(value.getLoc(), value.getContext());
    b.setInsertionPointAfterValue(value);
    if (value.getDefiningOp<IotaOp>()) return order.positionAt(b(value));
    Expr x = b(value);
    for (const Dimension dim : dimsOf(value)) {
      if (!holds(dim)) continue;
      // No user's dimension has a space in its name, so no rule splits this one.
      const Dimension whole{b.getStringAttr("whole " + dim.name.getValue()), dim.size};
      const Expr index = b.iota(dim);
      x = gather(reshape(x, replace(dimsOf(x), dim.name, whole)),
                 isInTrueOrder(value) ? order.positionAt(index) : order.slotOf(index), whole.name);
    }
    return x;
  }

  FunctionOp function;
  const DenseSet<DimensionKey>& names;
  const MirroredOrder& order;
  SetVector<Operation*> balanced;
  DenseSet<Operation*> inTrueOrder;
  /// The uses that need a value in the other order than it is made in.
  llvm::MapVector<Value, SmallVector<OpOperand*>> crossings;
};

}  // namespace

bool mirrorSequence(FunctionOp function, const DenseSet<DimensionKey>& names,
                    const MirroredOrder& order, ArrayRef<Operation*> balanced) {
  Mirroring mirroring(function, names, order, balanced);
  if (!mirroring.isPossible() || !mirroring.pays()) return false;
  mirroring.apply();
  return true;
}

}  // namespace meshc
