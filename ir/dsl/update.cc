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
  llvm::SmallVector<mlir::Attribute> names;
  Update update;
  for (auto [read, axes] : llvm::zip(function.getOps<ReadOp>(), storedAxes)) {
    if (!reached.contains(read)) continue;
    VariableOp variable = read.lookUpVariable(*symbols);
    variable.setKind(VariableKind::trained);
    values.push_back(read);
    names.push_back(read.getNameAttr());
    Shape layers;
    if (variable.getStacked()) layers.push_back({dimsOf(read)[0].name.str(), dimsOf(read)[0].size});
    update.parameters.push_back({wrap(read), {}, axes, layers});
  }
  callers.push_back(loss.getLoc());
  b.setLoc(loss.getLoc());
  auto scalar = [&](llvm::StringRef name) {
    return wrap(ScalarOp::create(b, NamedType::get(b.getF32Type(), {}), name));
  };
  OutputOp::create(b, Outcome::loss, loss);
  const Value scale = settings.scalesLoss ? value(scalar("loss_scale")).value : Value();
  auto gradients = GradientsOp::create(b, mlir::ValueRange(values).getTypes(), loss, scale, values);
  auto op = UpdateOp::create(b, b.getArrayAttr(names), gradients.getResults(), scale);
  mlir::Block* body = b.createBlock(&op.getRegion());
  for (auto [read, parameter] : llvm::zip(values, update.parameters)) {
    const Value gradient = body->addArgument(read.getType(), b.getLoc());
    parameter.gradient = wrap(gradient);
    OutputOp::create(b, Outcome::gradient, gradient,
                     read.getDefiningOp<ReadOp>().lookUpVariable(*symbols).getStoredName());
  }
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
  VariableOp own =
      r.value(parameter.value).value.getDefiningOp<ReadOp>().lookUpVariable(*r.symbols);
  Dims dims = r.dimensions(parameter.layers);
  llvm::SmallVector<int64_t> storedShape;
  for (const Shape& axis : axes) {
    dims.append(r.dimensions(axis));
    storedShape.push_back(numElements(r.dimensions(axis)));
  }
  named::Builder outside = r.b;
  outside.setInsertionPoint(r.b.getInsertionBlock()->getParentOp());
  ReadOp read = r.declare(outside, name + "/" + own.getStoredName().str(),
                          own.getType().withDims(dims), VariableKind::optimizer_state);
  VariableOp state = read.lookUpVariable(*r.symbols);
  state.setOf(own.getSymName());
  state.setStoredShape(llvm::ArrayRef(storedShape));
  state.setStacked(own.getStacked());
  return r.wrap(read);
}

void Update::default_epsilon(double value) {
  Recorder& r = Recorder::current();
  r.program.setDefaultEpsilonAttr(r.b.getF64FloatAttr(value));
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
