// The gradients of the loss, and the optimizer's update.

#include "ir/dsl/recorder.h"
#include "ir/named/dataflow.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {

void Recorder::recordUpdate(Optimizer optimizer) {
  const llvm::DenseSet<Value> reached = withSources(loss, [](Value value) {
    mlir::Operation* op = value.getDefiningOp();
    return typeOf(value).isFloat() && (op == nullptr || !op->hasTrait<ZeroDerivative>());
  });
  // A parameter that no gradient reaches is not trained, so that weight decay leaves it alone.
  llvm::SmallVector<Value> values;
  std::vector<std::vector<Shape>> trainedAxes;
  for (auto [variable, axes] : llvm::zip(program.getOps<VariableOp>(), storedAxes)) {
    if (!reached.contains(variable)) continue;
    values.push_back(variable);
    trainedAxes.push_back(axes);
  }
  callers.push_back(loss.getLoc());
  b.setLoc(loss.getLoc());
  OutputOp::create(b, Outcome::loss, loss);
  auto gradients = GradientsOp::create(b, mlir::ValueRange(values).getTypes(), loss, values);

  Update update;
  for (auto [value, gradient, axes] : llvm::zip(values, gradients.getResults(), trainedAxes)) {
    auto variable = value.getDefiningOp<VariableOp>();
    OutputOp::create(b, Outcome::gradient, gradient, variable.getName());
    Shape layers;
    if (variable.getStacked())
      layers.push_back({dimsOf(variable)[0].name.str(), dimsOf(variable)[0].size});
    update.parameters.push_back({wrap(variable), wrap(gradient), axes, layers});
  }
  auto scalar = [&](llvm::StringRef name) {
    return wrap(ScalarOp::create(b, NamedType::get(b.getF32Type(), {}), name));
  };
  update.step = scalar("step");
  update.learning_rate = scalar("learning_rate");
  update.weight_decay = scalar("weight_decay");
  update.clip_norm = scalar("clip_norm");
  update.beta1 = scalar("beta1");
  update.beta2 = scalar("beta2");
  update.epsilon = scalar("epsilon");
  optimizer(update);
}

Tensor Update::state(const Parameter& parameter, const std::string& name) {
  return state(parameter, name, parameter.axes);
}

Tensor Update::state(const Parameter& parameter, const std::string& name,
                     const std::vector<Shape>& axes) {
  Recorder& r = Recorder::current();
  auto own = r.value(parameter.value).value.getDefiningOp<VariableOp>();
  Dims dims = r.dimensions(parameter.layers);
  llvm::SmallVector<int64_t> storedShape;
  for (const Shape& axis : axes) {
    dims.append(r.dimensions(axis));
    storedShape.push_back(numElements(r.dimensions(axis)));
  }
  return r.wrap(VariableOp::create(
      r.b, typeOf(own).withDims(dims), name + "/" + own.getName().str(), sizesOf(dims), storedShape,
      own.getStacked(), true, Distribution::constant, llvm::APFloat(0.0), llvm::APFloat(0.0)));
}

void Update::default_epsilon(double value) {
  Recorder& r = Recorder::current();
  r.program->setDiscardableAttr(kDefaultEpsilon, r.b.getF64FloatAttr(value));
}

void Update::report_norm(Tensor norm) {
  Recorder& r = Recorder::current();
  OutputOp::create(r.b, Outcome::grad_norm, r.value(norm).value);
  finite_ = is_finite(norm);
}

void Update::assign(Tensor variable, Tensor value) {
  Recorder& r = Recorder::current();
  if (finite_.defined()) value = where(finite_, value, variable);
  const Value target = r.value(variable);
  AssignOp::create(r.b, target, named::broadcast(r.value(value), dimsOf(target)).value);
}

}  // namespace meshc
