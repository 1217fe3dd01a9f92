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
  explicit Totaller(ProgramOp program) : program(program) {}

  void run() {
    const auto metrics = llvm::filter_to_vector(
        program.getOps<OutputOp>(), [](OutputOp op) { return op.getOutcome() == Outcome::metric; });
    SmallVector<Value> untotalled, sources, roots;
    program.walk([&](StatisticOp op) {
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

    visit(*program.getBody());
    for (OutputOp metric : metrics) {
      metric.getValueMutable().set(whole.lookupOrDefault(metric.getValue()));
    }
    program.walk([](StatisticOp op) {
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

  /// Returns the statistics of `block` that the runtime must add up, with their inputs.
  SmallVector<std::pair<Value, InputOp>> visit(Block& block) {
    SmallVector<std::pair<Value, InputOp>> parts;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (llvm::none_of(op->getResults(), [&](Value value) { return varying.contains(value); })) {
        continue;
      }
      named::Builder b(op);
      if (auto scan = dyn_cast<ScanOp>(op)) {
        visit(scan);
      } else if (auto statistic = dyn_cast<StatisticOp>(op)) {
        auto scan = dyn_cast<ScanOp>(block.getParentOp());
        InputOp earlier = earlierTotal(statistic, scan);
        const Expr own = b(scan ? scan.sliceOf(earlier) : earlier.getResult());
        whole.map(statistic, combineTotals(statistic.getTotal(), own, b(statistic.getX())).value);
        if (scan) {
          parts.emplace_back(statistic.getX(), earlier);
        } else {
          OutputOp::create(b, Outcome::statistic, statistic.getX(), earlier.getName());
        }
      } else if (countsExamples(op->getResult(0))) {
        whole.map(op->getResult(0), exampleCount(b, kDataExamples).value);
      } else {
        b.clone(*op, whole);
      }
    }
    return parts;
  }

  void visit(ScanOp scan) {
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
    const auto parts = visit(*scan.getBody());
    scan = scan.alsoStacking(rewriter, llvm::to_vector(llvm::make_first_range(parts)));
    for (const auto [k, i] : llvm::enumerate(copied)) {
      scan.getYield()->setOperand(first + k, whole.lookupOrDefault(scan.getYield()->getOperand(i)));
      whole.map(scan.getResult(i), scan.getResult(first + k));
    }
    named::Builder b(scan);
    b.setInsertionPointAfter(scan);
    for (auto [part, stack] : llvm::zip(parts, scan.getResults().take_back(parts.size()))) {
      OutputOp::create(b, Outcome::statistic, stack, InputOp(part.second).getName());
    }
  }

  /// The total over the batches before this one, for each layer if it is taken in a `scan`.
  InputOp earlierTotal(StatisticOp statistic, ScanOp scan) {
    named::Builder b(scan ? scan.getOperation() : statistic.getOperation());
    b.setLoc(statistic.getLoc());
    const Dims dims = scan ? join(scan.getDimension(), dimsOf(statistic)) : Dims(dimsOf(statistic));
    InputOp::Properties properties;
    properties.setName(b.getStringAttr("total." + Twine(totals++)));
    properties.setSizes(b.getDenseI64ArrayAttr(sizesOf(dims)));
    properties.setTotal(statistic.getTotalAttr());
    return InputOp::create(b, TypeRange{typeOf(statistic).withDims(dims)}, {}, properties);
  }

  ProgramOp program;
  /// What the metrics are computed from, back to the statistics, and those of it that depend on
  /// which rows are evaluated.
  DenseSet<Value> formulas, varying;
  /// From a batch's value to the whole data's.
  IRMapping whole;
  int64_t totals = 0;
};

struct TotalMetricsPass : impl::TotalMetricsBase<TotalMetricsPass> {
  void runOnOperation() override {
    if (!getOperation().getEvaluates()) return markAllAnalysesPreserved();
    matchNormalizers(getOperation());
    Totaller(getOperation()).run();
  }
};

}  // namespace
}  // namespace meshc
