// A model's metrics and predictions, and the outputs that its evaluation makes of them.

#include <cmath>

#include "ir/dsl/fillers.h"
#include "ir/dsl/inputs.h"
#include "ir/dsl/overflow.h"
#include "ir/dsl/recorder.h"
#include "llvm/Support/JSON.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

void checkDeclaration(Recorder& r, const std::string& name, const char* what, const char* taken) {
  if (r.stack) r.fail("the {0} '{1}' is declared inside a stack; carry it out", what, name);
  if (name.empty() || name == taken || name == "__metadata__" || !llvm::json::isUTF8(name)) {
    r.fail("a {0} cannot be named '{1}'; choose another name, in UTF-8", what, name);
  }
}

struct Fraction {
  Expr sum, count;
};

/// A count is kept from zero only for the sake of a batch without labels.
Expr unclamped(Expr count) {
  auto withoutCast = [](Value x) {
    auto cast = x.getDefiningOp<CastOp>();
    return cast ? Value(cast.getX()) : x;
  };
  auto clamp = withoutCast(count).getDefiningOp<MaxOp>();
  if (!clamp) return count;
  for (const unsigned i : {0, 1}) {
    const Value sum = clamp->getOperand(i);
    if (withoutCast(sum).getDefiningOp<ReduceOp>() &&
        uniformValue(clamp->getOperand(1 - i)).value_or(INFINITY) <= 1) {
      return convert(count.with(sum), elementOf(count));
    }
  }
  return count;
}

/// The scalar `x` as a sum of fractions. Where it divides a sum by a count, evaluation can then add
/// up each over all the batches.
llvm::SmallVector<Fraction> fractionsOf(Expr x, int depth = 0) {
  constexpr int kDeepest = 8;
  mlir::Operation* op = x.value.getDefiningOp();
  if (depth == kDeepest || !llvm::isa_and_present<AddOp, SubOp, MulOp, DivOp, NegOp>(op)) {
    return {{x, x.literal(1)}};
  }
  const Expr right = x.with(op->getOperands().back());
  auto terms = fractionsOf(x.with(op->getOperand(0)), depth + 1);
  if (llvm::isa<NegOp>(op)) {
    for (Fraction& term : terms) term.sum = -term.sum;
  } else if (llvm::isa<DivOp>(op)) {
    for (Fraction& term : terms) term.count = term.count * unclamped(right);
  } else if (auto others = fractionsOf(right, depth + 1); !llvm::isa<MulOp>(op)) {
    for (const auto [sum, count] : others)
      terms.push_back({llvm::isa<SubOp>(op) ? -sum : sum, count});
  } else {
    if (terms.size() == 1) std::swap(terms, others);
    if (others.size() != 1) return {{x, x.literal(1)}};
    for (Fraction& term : terms) term = {term.sum * others[0].sum, term.count * others[0].count};
  }
  return terms;
}

}  // namespace

void Model::metric(const std::string& name, Tensor sum, Tensor count, Where where) {
  Recorder& r = Recorder::at(where);
  checkDeclaration(r, name, "metric", "examples");
  r.metrics.push_back({name, r.value(sum), r.value(count)});
}

void Model::metric(const std::string& name, Tensor value, Where where) {
  Recorder& r = Recorder::at(where);
  checkDeclaration(r, name, "metric", "examples");
  const Expr x = r.value(value, DType::f32, "a metric without a count");
  if (!dimsOf(x).empty()) {
    r.fail("the metric '{0}' is {1}; reduce it with mean, or give a count too", name,
           r.describe(dimsOf(x)));
  }
  for (const auto [sum, count] : fractionsOf(x)) r.metrics.push_back({name, sum, count});
}

void Model::predict(const std::string& name, Tensor value, Where where) {
  Recorder& r = Recorder::at(where);
  checkDeclaration(r, name, "prediction", "row");
  const Dims examples = exampleDims(r.program);
  if (examples.empty() || !covers(dimsOf(r.value(value)), examples)) {
    r.fail("the prediction '{0}' is {1}, but needs the inputs' batch, as it is written row by row",
           name, r.describe(dimsOf(r.value(value))));
  }
  if (llvm::is_contained(llvm::make_first_range(r.predictions), name)) {
    r.fail("there is already a prediction named '{0}'; choose another name", name);
  }
  r.predictions.emplace_back(name, r.value(value));
}

void Recorder::recordEvaluation() {
  program.setEvaluates(true);
  const Dims examples = exampleDims(program);
  b.setLoc(loss.getLoc());
  if (llvm::none_of(metrics, [](const Metric& metric) { return metric.name == "loss"; })) {
    for (const auto [sum, count] : fractionsOf(b(loss))) metrics.push_back({"loss", sum, count});
  }
  std::ranges::stable_partition(metrics, [](const Metric& m) { return m.name == "loss"; });

  llvm::DenseSet<Value> exact;
  auto total = [&](Value terms) -> Value {
    b.setLoc(terms.getLoc());
    const Expr sum = reduce(Reduction::sum, convert(b(terms), b.getF32Type()), {});
    // What the model has reduced itself stands for a full batch.
    if (!covers(dimsOf(terms), examples)) return sum * exampleShare(b, examples);
    return *exact.insert(sum).first;
  };
  for (const auto& [name, sum, count] : metrics) {
    OutputOp::create(b, Outcome::metric_sum, total(sum), name);
    OutputOp::create(b, Outcome::metric_count, total(count), name);
  }
  for (const auto& [name, value] : predictions) {
    b.setLoc(value.getLoc());
    const Expr stored = typeOf(value).isFloat() ? b(value) : convert(b(value), b.getI32Type());
    const Value rows = named::broadcast(stored, join(examples, without(dimsOf(value), examples)));
    auto output = OutputOp::create(b, Outcome::prediction, rows, name);
    // Padding changes the type's sizes, and fusion hides what is read.
    output->setDiscardableAttr(kPredictionSizes, b.getDenseI64ArrayAttr(sizesOf(dimsOf(rows))));
    output->setDiscardableAttr(kPredictionInputs, inputsReadBy(rows));
  }
  if (settings.mayOverflow) reportOverflow(program);
  excludeFillers(program, exact);
}

}  // namespace meshc
