#include <cmath>

#include "ir/named/dataflow.h"
#include "ir/named/examples.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/evaluate/factors.h"
#include "passes/evaluate/rows.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_MASKPADDINGROWS
#include "passes/passes.h.inc"

namespace {

Total totalFor(Reduction reduction) { return *symbolizeTotal(stringifyReduction(reduction)); }

class Masker {
 public:
  explicit Masker(FunctionOp function)
      : function(function), analysis(function), mixing(analysis.needsFullBatches()) {}

  void run() {
    if (mixing != nullptr) function.setMixesRowsAttr(mixing->getLoc());
    const DenseSet<Value> shared = analysis.sharedWithRows(), pairwise = analysis.fromPairs();
    // The analysis knows only the values that the model made, so all is asked of it first.
    std::vector<Crossing> crossings;
    SmallVector<Value> ofWholeBatch;
    for (Operation* op : analysis.ops()) {
      if (auto size = dyn_cast<ScalarOp>(op); size && size.getName() == kBatchSize) {
        size.setName(!shared.contains(size) && scalesLoneRows(size, pairwise) ? kDataExamples
                                                                              : kBatchExamples);
      }
      Crossing crossing{op, analysis.crossedBy(op), analysis.isStatistic(op)};
      if (crossing.dims.empty() && !crossing.isStatistic) continue;
      if (isa<ScanOp>(op)) {
        llvm::copy_if(op->getResults(), std::back_inserter(ofWholeBatch),
                      [&](Value result) { return analysis.rowsOf(result).empty(); });
        continue;
      }
      crossing.readsPairs = pairwise.contains(op->getResult(0));
      for (const Value operand : op->getOperands()) {
        crossing.rows.push_back(llvm::filter_to_vector<1>(
            analysis.rowsOf(operand),
            [&](const Rows& rows) { return !common(rows.dims, crossing.dims).empty(); }));
      }
      crossings.push_back(crossing);
    }
    for (const Crossing& crossing : crossings) rewrite(crossing);
    // What a scan carries out of the last row has no total over batches.
    for (Value result : ofWholeBatch) {
      named::Builder b(result.getDefiningOp()->getNextNode());
      auto statistic = StatisticOp::create(b, result.getType(), Total::none, result);
      result.replaceAllUsesExcept(statistic, statistic);
    }
    function.walk([](Operation* op) {
      op->removeDiscardableAttr(kGrowingDims);
      op->removeDiscardableAttr(kEntriesPerRow);
    });
  }

 private:
  /// An op that reads across rows along `dims`, with those rows of each operand.
  struct Crossing {
    Operation* op;
    Dims dims;
    bool isStatistic, readsPairs = false;
    SmallVector<SmallVector<Rows, 1>> rows;
  };

  /// Whether `size` goes into rows, and none of those is computed from pairs of rows.
  bool scalesLoneRows(Value size, const DenseSet<Value>& pairwise) const {
    SmallVector<Value> scaled;
    withDependents(size, [&](Value value) {
      if (analysis.rowsOf(value).empty()) return true;
      scaled.push_back(value);
      return false;
    });
    // What `hoistFactors` has left behind has no rows, since no output reads it.
    return !scaled.empty() &&
           llvm::none_of(scaled, [&](Value value) { return pairwise.contains(value); });
  }

  void rewrite(const Crossing& crossing) {
    Operation* op = crossing.op;
    named::Builder b(op);
    const Total total = TypeSwitch<Operation*, Total>(op)
                            .Case([](ReduceOp reduce) { return totalFor(reduce.getReduction()); })
                            .Case<MeanOp, EinsumOp>([](auto) { return Total::sum; })
                            .Case([](LogSumExpOp) { return Total::logsumexp; })
                            .Default(Total::none);
    if (mixing == nullptr && !isa<ShiftOp>(op)) fillPadding(b, crossing, total);

    auto marked = [&](Expr x) {
      if (!crossing.isStatistic) return x;
      auto statistic = StatisticOp::create(b, x.value.getType(), total, x);
      if (crossing.readsPairs) statistic->setDiscardableAttr(kReadsPairs, b.getUnitAttr());
      return b(statistic);
    };
    b.setInsertionPointAfter(op);
    Value result = op->getResult(0);
    if (auto mean = dyn_cast<MeanOp>(op)) {
      const Expr sum = marked(reduce(Reduction::sum, b(mean.getX()), dimsOf(mean)));
      result.replaceAllUsesWith(sum / marked(trueCount(b, mean, crossing)));
    } else if (crossing.isStatistic) {
      const Value statistic = marked(b(result));
      result.replaceAllUsesExcept(statistic, statistic.getDefiningOp());
    }
  }

  /// Gives the padding rows of each operand the value that changes no result.
  void fillPadding(named::Builder& b, const Crossing& crossing, Total total) {
    Operation* op = crossing.op;
    for (const auto [operand, rows] : llvm::zip(op->getOpOperands(), crossing.rows)) {
      if (rows.empty() || (isa<GatherOp>(op) && operand.getOperandNumber() > 0)) continue;
      const Reduction reduction = total == Total::min ? Reduction::min
                                  : total == Total::max || total == Total::logsumexp
                                      ? Reduction::max
                                      : Reduction::sum;
      operand.set(select(isExample(b, rows), b(operand.get()),
                         identityOf(reduction, elementOf(operand.get()))));
    }
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      const auto* keys = llvm::find_if(crossing.rows, [](auto& rows) { return !rows.empty(); });
      Expr visible = isExample(b, *keys);
      if (attention.getMask()) visible = named::apply<AndOp>(b(attention.getMask()), visible);
      attention.getMaskMutable().assign(visible.value);
    }
  }

  Expr trueCount(named::Builder& b, MeanOp mean, const Crossing& crossing) {
    const Dims reduced = without(dimsOf(mean.getX()), dimsOf(mean));
    const auto entries = static_cast<double>(numElements(reduced));
    if (mixing != nullptr) return b.constant(entries, b.getF32Type());
    const Expr counted = convert(isExample(b, crossing.rows[0]), b.getI32Type());
    const Expr count = reduce(Reduction::sum, counted, without(dimsOf(counted), reduced));
    return convert(count, b.getF32Type()) *
           (entries / static_cast<double>(numElements(common(dimsOf(counted), reduced))));
  }

  /// A group of rows counts if its first does.
  Expr isExample(named::Builder& b, ArrayRef<Rows> all) const {
    auto over = [](Expr x, int64_t n) {
      return named::apply<FloorDivOp>(x, x.literal(static_cast<double>(n)));
    };
    const Rows& rows = all.front();
    Expr row = flatIndex(b, rows.span, rows.dims, b.getI32Type());
    if (rows.stride != 1) row = over(row, rows.stride);
    if (analysis.isPeriodic(rows)) {
      row = row - over(row, analysis.batch()) * static_cast<double>(analysis.batch());
    }
    const Expr isTrue = compare(Comparison::lt, row, exampleCount(b, kBatchExamples));
    return all.size() == 1 ? isTrue : named::apply<AndOp>(isTrue, isExample(b, all.drop_front()));
  }

  FunctionOp function;
  const RowAnalysis analysis;
  /// If there is one, batches are full, so nothing needs a mask.
  Operation* mixing;
};

struct MaskPaddingRowsPass : impl::MaskPaddingRowsBase<MaskPaddingRowsPass> {
  void runOnOperation() override {
    if (!getOperation().getShortBatches()) return markAllAnalysesPreserved();
    hoistFactors(getOperation());
    Masker(getOperation()).run();
  }
};

}  // namespace
}  // namespace meshc
