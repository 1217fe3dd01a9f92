#include <cfloat>

#include "ir/named/dataflow.h"
#include "ir/named/examples.h"
#include "mlir/IR/IRMapping.h"
#include "passes/evaluate/normalizers.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_TOTALMETRICS
#include "passes/passes.h.inc"

namespace {

Expr combineTotals(Total total, Expr x, Expr y) {
  if (total == Total::sum) return x + y;
  if (total == Total::min) return named::apply<MinOp>(x, y);
  const Expr larger = named::apply<MaxOp>(x, y);
  if (total == Total::max) return larger;
  const Expr peak = named::apply<MaxOp>(larger, x.literal(-FLT_MAX));
  return peak + named::apply<LogOp>(named::apply<ExpOp>(x - peak) + named::apply<ExpOp>(y - peak));
}

/// Copies the ops between the statistics and the metrics, since rows may read the originals.
class Totaller {
 public:
  explicit Totaller(FunctionOp function) : function(function) {}

  void run() {
    const auto metrics = llvm::filter_to_vector(function.getOps<OutputOp>(), [](OutputOp op) {
      return op.getOutcome() == Outcome::metric;
    });
    SmallVector<Value> untotalled, sources, roots;
    function.walk([&](StatisticOp op) {
      if (op.getTotal() == Total::none) untotalled.push_back(op);
    });
    const DenseSet<Value> perBatch = withDependents(untotalled, isFormula);
    for (OutputOp metric : metrics) {
      if (named::Builder b(metric); perBatch.contains(metric.getValue())) {
        metric.getValueMutable().set(averageOverBatches(b(metric.getValue())));
      }
      roots.push_back(metric.getValue());
    }
    formulas = withSources(roots, isFormula);
    llvm::copy_if(formulas, std::back_inserter(sources),
                  [](Value value) { return !isFormula(value) || countsExamples(value); });
    varying = withDependents(sources, [&](Value value) { return formulas.contains(value); });

    for (auto [part, earlier] : visit(*function.getBody())) {
      named::Builder b(earlier);
      b.setInsertionPointAfterValue(part);
      OutputOp::create(b, Outcome::statistic, part, earlier.getName());
    }
    for (OutputOp metric : metrics) {
      metric.getValueMutable().set(whole.lookupOrDefault(metric.getValue()));
    }
    function.walk([](StatisticOp op) {
      op.replaceAllUsesWith(op.getX());
      op.erase();
    });
  }

 private:
  static bool isFormula(Value value) { return !value.getDefiningOp<StatisticOp>(); }

  static bool countsExamples(Value value) {
    auto scalar = value.getDefiningOp<ScalarOp>();
    return scalar && scalar.getName() == kBatchExamples;
  }

  /// The statistics that the runtime must add up, each with the input that holds its total.
  using Parts = SmallVector<std::pair<Value, InputOp>>;

  Parts visit(Block& block) {
    Parts parts;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (llvm::none_of(op->getResults(), [&](Value value) { return varying.contains(value); })) {
        continue;
      }
      named::Builder b(op);
      if (auto scan = dyn_cast<ScanOp>(op)) {
        parts.append(visit(scan));
      } else if (auto statistic = dyn_cast<StatisticOp>(op)) {
        const auto [input, earlier] = earlierTotal(statistic, statistic, dimsOf(statistic));
        whole.map(statistic,
                  combineTotals(statistic.getTotal(), b(earlier), b(statistic.getX())).value);
        parts.emplace_back(statistic.getX(), input);
      } else if (countsExamples(op->getResult(0))) {
        whole.map(op->getResult(0), exampleCount(b, kDataExamples).value);
      } else {
        b.clone(*op, whole);
      }
    }
    return parts;
  }

  Parts visit(ScanOp scan) {
    const unsigned first = scan.getNumCarried();
    const auto copied = llvm::filter_to_vector(llvm::seq(first), [&](unsigned i) {
      return varying.contains(scan.getResult(i)) || varying.contains(scan.getCarried()[i]);
    });
    IRRewriter rewriter(scan);
    scan = scan.alsoCarrying(rewriter, llvm::map_to_vector(copied, [&](unsigned i) {
                               return whole.lookupOrDefault(scan.getInits()[i]);
                             }));
    for (const auto [k, i] : llvm::enumerate(copied)) {
      whole.map(scan.getCarried()[i], scan.getCarried()[first + k]);
    }
    Parts parts = visit(*scan.getBody());
    scan = scan.alsoStacking(rewriter, llvm::to_vector(llvm::make_first_range(parts)));
    for (const auto [k, i] : llvm::enumerate(copied)) {
      scan.getYield()->setOperand(first + k, whole.lookupOrDefault(scan.getYield()->getOperand(i)));
      whole.map(scan.getResult(i), scan.getResult(first + k));
    }
    for (auto [part, stack] : llvm::zip(parts, scan.getResults().take_back(parts.size()))) {
      part.first = stack;
    }
    return parts;
  }

  /// The total over the batches before this one: an input with a part for each turn of the scans
  /// around `reader`, and the part that `reader` sees, of `dims`.
  std::pair<InputOp, Value> earlierTotal(StatisticOp statistic, Operation* reader, DimsRef dims) {
    if (auto scan = reader->getParentOfType<ScanOp>()) {
      const auto [input, stack] = earlierTotal(statistic, scan, join(scan.getDimension(), dims));
      return {input, scan.sliceOf(stack)};
    }
    named::Builder b(statistic.getLoc(), reader);
    InputOp::Properties properties;
    properties.setName(b.getStringAttr("total." + Twine(totals++)));
    properties.setSizes(b.getDenseI64ArrayAttr(sizesOf(dims)));
    properties.setTotal(statistic.getTotalAttr());
    auto input = InputOp::create(b, TypeRange{typeOf(statistic).withDims(dims)}, {}, properties);
    return {input, input};
  }

  FunctionOp function;
  /// What the metrics are computed from, back to the statistics, and those of it that depend on
  /// which rows are evaluated.
  DenseSet<Value> formulas, varying;
  /// From a batch's value to the whole data's.
  IRMapping whole;
  int64_t totals = 0;
};

struct TotalMetricsPass : impl::TotalMetricsBase<TotalMetricsPass> {
  void runOnOperation() override {
    if (!getOperation().getShortBatches()) return markAllAnalysesPreserved();
    matchNormalizers(getOperation());
    Totaller(getOperation()).run();
  }
};

}  // namespace
}  // namespace meshc
