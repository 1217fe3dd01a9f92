// A model's metrics and predictions, and the outputs that its functions make of them.

#include <cmath>

#include "ir/dsl/recorder.h"
#include "ir/named/dataflow.h"
#include "ir/named/examples.h"
#include "llvm/Support/JSON.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

void checkDeclaration(Recorder& r, const std::string& name, const char* what, const char* taken) {
  r.requireOutside(llvm::formatv("the {0} '{1}' is declared", what, name), "carry it out");
  if (name.empty() || name == taken || name == "__metadata__" || !llvm::json::isUTF8(name)) {
    r.fail("a {0} cannot be named '{1}'; choose another name, in UTF-8", what, name);
  }
}

void addTerm(Recorder& r, const std::string& name, Value sum, Value count, Better better) {
  checkDeclaration(r, name, "metric", "examples");
  Recorder::Metric& metric = r.metrics[r.b.getStringAttr(name)];
  metric.terms.emplace_back(sum, count);
  if (better == Better::unknown) return;
  if (metric.better != Better::unknown && metric.better != better) {
    r.fail("the metric '{0}' is declared to be better both lower and higher; choose one", name);
  }
  metric.better = better;
}

/// A term that nothing counts towards adds nothing, and a metric of only such terms is NaN.
Value valueOf(named::Builder& b, const Recorder::Metric& metric) {
  auto total = [&](Value x) { return reduce(Reduction::sum, convert(b(x), b.getF32Type()), {}); };
  Expr value = b.constant(0, b.getF32Type()), counts = b.constant(0, b.getI1Type());
  for (const auto& [sum, count] : metric.terms) {
    b.setLoc(sum.getLoc());
    const Expr weight = count ? total(count) : value.literal(1);
    const Expr hasWeight = compare(Comparison::ne, weight, 0);
    value = value + select(hasWeight, total(sum) / weight, 0);
    counts = named::apply<OrOp>(counts, hasWeight);
  }
  return select(counts, value, NAN);
}

mlir::ArrayAttr inputsReadBy(FunctionOp function, Value value) {
  const llvm::DenseSet<Value> read = withSources(value);
  llvm::SmallVector<mlir::Attribute> names;
  for (InputOp input : function.getOps<InputOp>()) {
    if (read.contains(input)) names.push_back(input.getNameAttr());
  }
  return mlir::ArrayAttr::get(value.getContext(), names);
}

}  // namespace

void Model::metric(const std::string& name, Tensor value, Where where) {
  metric(name, value, Better::unknown, where);
}

void Model::metric(const std::string& name, Tensor value, Better better, Where where) {
  Recorder& r = Recorder::at(where);
  const Expr x = r.value(value, DType::f32, "a metric without a count");
  if (!dimsOf(x).empty()) {
    r.fail("the metric '{0}' is {1}; reduce it with mean, or give a count too", name,
           r.describe(dimsOf(x)));
  }
  addTerm(r, name, x, nullptr, better);
}

void Model::metric(const std::string& name, Tensor sum, Tensor count, Where where) {
  metric(name, sum, count, Better::unknown, where);
}

void Model::metric(const std::string& name, Tensor sum, Tensor count, Better better, Where where) {
  Recorder& r = Recorder::at(where);
  addTerm(r, name, r.value(sum), r.value(count), better);
}

void Model::predict(const std::string& name, Tensor value, Where where) {
  Recorder& r = Recorder::at(where);
  checkDeclaration(r, name, "prediction", "row");
  const Dims examples = exampleDims(r.function);
  if (examples.empty() || !covers(dimsOf(r.value(value)), examples)) {
    r.fail("the prediction '{0}' is {1}, but needs the inputs' batch, as it is written row by row",
           name, r.describe(dimsOf(r.value(value))));
  }
  if (llvm::is_contained(llvm::make_first_range(r.predictions), name)) {
    r.fail("there is already a prediction named '{0}'; choose another name", name);
  }
  r.predictions.emplace_back(name, r.value(value));
}

void Recorder::recordMetrics() {
  const mlir::StringAttr lossName = b.getStringAttr("loss");
  if (!metrics.contains(lossName)) metrics[lossName].terms.emplace_back(loss, nullptr);
  auto inOrder = metrics.takeVector();
  std::ranges::stable_partition(inOrder, [&](auto& entry) { return entry.first == lossName; });
  for (auto& [name, metric] : inOrder) {
    if (metric.better == Better::unknown && name.getValue().ends_with("loss")) {
      metric.better = Better::lower;
    }
    OutputOp::create(b, Outcome::metric, valueOf(b, metric), name.getValue())
        .setBetter(static_cast<Improvement>(metric.better));
  }
}

void Recorder::recordPredictions() {
  if (predictions.empty() && settings.function == ModelFunction::predict) {
    fail("the model predicts nothing: name its outputs with m.predict(name, tensor)");
  }
  const Dims examples = exampleDims(function);
  for (const auto& [name, value] : predictions) {
    b.setLoc(value.getLoc());
    const Expr stored = typeOf(value).isFloat() ? b(value) : convert(b(value), b.getI32Type());
    const Value rows = named::broadcast(stored, join(examples, without(dimsOf(value), examples)));
    auto output = OutputOp::create(b, Outcome::prediction, rows, name);
    // Padding changes the type's sizes, and fusion hides what is read.
    output.setSizesAttr(b.getDenseI64ArrayAttr(sizesOf(dimsOf(rows))));
    output.setInputsAttr(inputsReadBy(function, rows));
  }
}

}  // namespace meshc
