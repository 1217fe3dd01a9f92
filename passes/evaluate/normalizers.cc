#include "passes/evaluate/normalizers.h"

#include "ir/named/examples.h"
#include "passes/evaluate/rows.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

Expr rowCount(named::Builder& b, StringRef scalar) {
  return convert(exampleCount(b, scalar), b.getF32Type());
}

Expr summedOverBatches(Expr x) {
  return x.with(StatisticOp::create(*x.b, x.value.getType(), Total::sum, x));
}

/// A value of the whole data grows with its rows to the power `degree`: 1 for a sum, 0 for a mean.
struct Growth {
  double degree = 0;
  bool readsPairs = false;
};

Growth growthOf(Operation* op, const DenseMap<Value, Growth>& known) {
  if (auto statistic = dyn_cast<StatisticOp>(op)) {
    return {statistic.getTotal() == Total::sum ? 1.0 : 0.0, op->hasAttr(kReadsPairs)};
  }
  if (auto scalar = dyn_cast<ScalarOp>(op)) return {scalar.getName() == kBatchExamples ? 1.0 : 0.0};
  Growth growth;
  SmallVector<double> degrees;
  for (const Value operand : op->getOperands().drop_front(isa<SelectOp>(op) ? 1 : 0)) {
    degrees.push_back(known.lookup(operand).degree);
    growth.readsPairs |= known.lookup(operand).readsPairs;
  }
  if (isa<MulOp, EinsumOp>(op)) growth.degree = degrees[0] + degrees[1];
  if (isa<DivOp>(op)) growth.degree = degrees[0] - degrees[1];
  if (isa<SqrtOp, RsqrtOp>(op)) growth.degree = degrees[0] / (isa<SqrtOp>(op) ? 2 : -2);
  if (isa<AddOp, SubOp, MaxOp, SelectOp, NegOp, AbsOp, CastOp, BroadcastOp, ReshapeOp, ReduceOp,
          MeanOp, StopGradientOp>(op)) {
    growth.degree = *llvm::max_element(degrees);
  }
  return growth;
}

}  // namespace

Expr averageOverBatches(Expr x) {
  return summedOverBatches(x * rowCount(*x.b, kBatchExamples) / rowCount(*x.b, kDataExamples));
}

void matchNormalizers(FunctionOp function) {
  const auto batch = static_cast<double>(numElements(exampleDims(function)));
  SmallVector<Operation*> ops;
  function.walk([&](Operation* op) {
    if (op->getNumResults() == 1 && !isa<ScanOp>(op)) ops.push_back(op);
  });
  DenseMap<Value, Growth> known;
  for (Operation* op : ops) {
    Value result = op->getResult(0);
    Growth growth = growthOf(op, known);
    named::Builder b(op);
    if (isa<MulOp, DivOp>(op) && growth.degree > 0) {
      for (OpOperand& number : op->getOpOperands()) {
        Operation* source = number.get().getDefiningOp();
        if (source == nullptr || !source->hasAttr(kMayBeBatchSize)) continue;
        const Expr share = rowCount(b, kBatchExamples) * (1 / batch);
        number.set(isa<DivOp>(op) ? b(number.get()) * share : b(number.get()) / share);
        --growth.degree;
      }
    } else if (isa<DivOp>(op) && growth.readsPairs && growth.degree < 0) {
      for (OpOperand& side : op->getOpOperands()) side.set(summedOverBatches(b(side.get())));
      growth = {};
    } else if (growth.readsPairs && growth.degree < 0) {
      const Value average = averageOverBatches(b(b.clone(*op)->getResult(0)));
      result.replaceAllUsesWith(average);
    }
    known[result] = growth;
  }
  for (Operation* op : ops) op->removeDiscardableAttr(kMayBeBatchSize);
}

}  // namespace meshc
