#include "passes/evaluate/factors.h"

#include "ir/named/dataflow.h"
#include "ir/named/examples.h"
#include "passes/evaluate/rows.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool isSum(Operation* op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return isa<MeanOp, EinsumOp>(op) || (reduce && reduce.getReduction() == Reduction::sum);
}

/// The operands that the result of `op` is proportional to.
SmallVector<unsigned, 2> linearOperands(Operation* op) {
  if (isa<MulOp, EinsumOp>(op)) return {0, 1};
  if (isSum(op) || isa<DivOp, NegOp, BroadcastOp, ReshapeOp>(op)) return {0};
  if (auto select = dyn_cast<SelectOp>(op)) {
    if (uniformValue(select.getY()) == 0) return {1};
    if (uniformValue(select.getX()) == 0) return {2};
  }
  return {};
}

/// Takes the factors out of one sum, whose ops it copies, since others may read them.
class Hoister {
 public:
  Hoister(Operation* sum, const DenseSet<Value>& factors) : sum(sum), factors(factors), b(sum) {}

  void run() {
    Value result = sum->getResult(0);
    const Peeled peeled = peel(result, dimsOf(result));
    if (peeled.core == result) return;
    Expr scaled = b(peeled.core);
    for (const auto& [factor, divides] : peeled.factors) {
      scaled = divides ? scaled / b(factor) : scaled * b(factor);
    }
    result.replaceAllUsesWith(broadcast(scaled, dimsOf(result)));
  }

 private:
  struct Peeled {
    Value core;
    /// Each with whether it divides.
    SmallVector<std::pair<Value, bool>> factors;
  };

  /// A factor may have the dimensions `kept`, which no op between here and the sum's result drops.
  Peeled peel(Value value, DimsRef kept) {
    Operation* op = value.getDefiningOp();
    if (op == nullptr || op->getBlock() != sum->getBlock() || barren.contains(value) ||
        (op != sum && factors.contains(value))) {
      return {value};
    }
    const Dims allowed = isa<ReshapeOp>(op) ? Dims() : common(kept, dimsOf(value));
    for (const unsigned i : {1, 0}) {
      if (!isa<MulOp>(op) && (i == 0 || !isa<DivOp>(op))) continue;
      const Value factor = op->getOperand(i), other = op->getOperand(1 - i);
      if (!factors.contains(factor) || other.getType() != value.getType() ||
          !covers(allowed, dimsOf(factor))) {
        continue;
      }
      Peeled peeled = peel(other, allowed);
      peeled.factors.emplace_back(factor, isa<DivOp>(op));
      return peeled;
    }
    Peeled peeled{value};
    SmallVector<Value> operands(op->getOperands());
    for (const unsigned i : linearOperands(op)) {
      // Repeated squaring would double the factors each time.
      if (peeled.factors.size() > kMostFactors) break;
      const Peeled inner = peel(operands[i], allowed);
      operands[i] = inner.core;
      peeled.factors.append(inner.factors);
    }
    if (peeled.factors.empty()) {
      barren.insert(value);
      return peeled;
    }
    Operation* copy = b.clone(*op);
    copy->setOperands(operands);
    peeled.core = copy->getResult(0);
    return peeled;
  }

  static constexpr size_t kMostFactors = 16;
  Operation* sum;
  const DenseSet<Value>& factors;
  named::Builder b;
  DenseSet<Value> barren;
};

}  // namespace

void hoistFactors(FunctionOp function) {
  const RowAnalysis analysis(function);
  SmallVector<Value> statistics, sizes;
  for (Operation* op : analysis.ops()) {
    auto scalar = dyn_cast<ScalarOp>(op);
    if (analysis.isStatistic(op)) statistics.push_back(op->getResult(0));
    if (op->hasAttr(kMayBeBatchSize) || (scalar && scalar.getName() == kBatchSize)) {
      sizes.push_back(op->getResult(0));
    }
  }
  auto hasNoRows = [&](Value value) { return analysis.rowsOf(value).empty(); };
  const DenseSet<Value> reduced = withDependents(statistics, hasNoRows);
  DenseSet<Value> reducedOrSize = withDependents(sizes, hasNoRows);
  reducedOrSize.insert_range(reduced);
  // A later sum comes first, while the factors that it reads are still the values found above.
  for (const Value statistic : llvm::reverse(statistics)) {
    Operation* op = statistic.getDefiningOp();
    // A mean needs no size to normalise it, so there the size belongs to each row's own formula.
    if (isSum(op) && typeOf(statistic).isFloat()) {
      Hoister(op, isa<MeanOp>(op) ? reduced : reducedOrSize).run();
    }
  }
}

}  // namespace meshc
