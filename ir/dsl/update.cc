// The gradients of the loss, and the optimizer's update.

#include <cfloat>

#include "ir/dsl/fine_tuning.h"
#include "ir/dsl/recorder.h"
#include "ir/dsl/scales_by_name.h"
#include "ir/dsl/sparse_update.h"
#include "ir/named/dataflow.h"
#include "llvm/ADT/StringExtras.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {

namespace {

/// As many as `StepScalars` has room for.
constexpr size_t kMaxOptimizerSettings = 8;

const OptimizerDefinition* lastOptimizer = nullptr;

const OptimizerDefinition& findOptimizer(Recorder& r) {
  std::vector<llvm::StringRef> names;
  for (const OptimizerDefinition* known = lastOptimizer; known != nullptr;
       known = known->previous) {
    if (names.emplace_back(known->name).equals_insensitive(r.settings.optimizer)) return *known;
  }
  llvm::sort(names);
  throw ModelError(llvm::formatv("--optimizer: '{0}' is not one of {1}; a model's file can define "
                                 "more with MESHC_OPTIMIZER",
                                 r.settings.optimizer, llvm::join(names, ", ")),
                   r.b.getLoc(), /*isUsage=*/true);
}

/// `value`, but `otherwise` in the stored tensors of `variable` that are frozen.
Tensor whereTrained(Recorder& r, VariableOp variable, Tensor value, Operand otherwise) {
  const llvm::ArrayRef<int64_t> frozen = variable.getFrozenItems();
  if (frozen.empty()) return value;
  const Tensor item = itemNumbers(r, variable);
  Tensor isTrained = constant(1, {}, DType::boolean);
  for (size_t first = 0, last = 0; first < frozen.size(); first = ++last) {
    while (last + 1 < frozen.size() && frozen[last + 1] == frozen[last] + 1) ++last;
    isTrained = isTrained && (item < frozen[first] || item > frozen[last]);
  }
  return where(isTrained, value, otherwise);
}

}  // namespace

OptimizerDefinition::OptimizerDefinition(const char* name, void (*update)(Update&)) noexcept
    : name(name), update(update), previous(std::exchange(lastOptimizer, this)) {}

void Recorder::recordUpdate() {
  const OptimizerDefinition& optimizer = findOptimizer(*this);
  program.setOptimizer(optimizer.name);
  const llvm::DenseSet<Value> reached = valuesWithGradient(loss);
  // A parameter that no gradient reaches is not trained, so that weight decay leaves it alone.
  llvm::SmallVector<Value> values;
  llvm::SmallVector<mlir::Attribute> names;
  Update update;
  for (Parameter& parameter : parameters) {
    auto& [variable, read, items, axes] = parameter;
    if (!reached.contains(read) || variable.getBase()) continue;
    variable.setKind(VariableKind::trained);
    values.push_back(read);
    names.push_back(read.getNameAttr());
    Shape layers;
    for (const auto [name, size] : dimsOf(read).take_front(variable.getItemRank()))
      layers.push_back({name.str(), size});
    update.parameters.push_back({wrap(read),
                                 {},
                                 axes,
                                 layers,
                                 variable.getStoredName().str(),
                                 isIndexed(*this, parameter)});
  }
  if (values.empty() && !settings.frozen.empty())
    fail("--freeze leaves nothing to train; freeze fewer parameters");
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
    OutputOp::create(b, Outcome::gradient, gradient, parameter.name);
    parameter.gradient = whereTrained(*this, read.getDefiningOp<ReadOp>().lookUpVariable(*symbols),
                                      wrap(gradient), 0);
  }
  update.step = scalar("step");
  update.learning_rate = scalar("learning_rate");
  update.weight_decay = scalar("weight_decay");
  update.clip_norm = scalar("clip_norm");
  update.beta1 = scalar("beta1");
  update.beta2 = scalar("beta2");
  update.epsilon = scalar("epsilon");
  scaleByName(*this, update);
  optimizer.update(update);
  finishSparseUpdate(*this);
  for (const State& state : states) {
    if (!state.next) continue;
    b.setLoc(state.next.getLoc());
    update.assign(wrap(ReadOp(state.read)), wrap(state.next));
  }
  checkScalesAreUsed(*this, update);
}

Tensor Update::state(const Parameter& parameter, const std::string& name) {
  return state(parameter, name, parameter.axes);
}

Tensor Update::state(const Parameter& parameter, const std::string& name,
                     const std::vector<Shape>& axes) {
  Recorder& r = Recorder::current();
  VariableOp own = readBehind(r.value(parameter.value)).lookUpVariable(*r.symbols);
  Dims dims = r.dimensions(parameter.layers);
  llvm::SmallVector<int64_t> storedShape;
  for (const Shape& axis : withAllRows(r, parameter, axes)) {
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
  state.setItemized(own.getItemized());
  return stateInRows(r, parameter, axes, read);
}

Tensor Update::setting(const std::string& name, double value, const std::string& help,
                       Where where) {
  Recorder& r = Recorder::at(where);
  auto isInFlag = [](char c) { return llvm::isLower(c) || llvm::isDigit(c) || c == '-'; };
  if (name.empty() || !llvm::isLower(name[0]) || !llvm::all_of(name, isInFlag) ||
      !(value >= 0 && value <= FLT_MAX))
    r.fail(
        "the setting '{0}' needs a name of small letters, digits and dashes, and a value from 0 up",
        name);
  llvm::SmallVector<mlir::Attribute> all;
  if (const mlir::ArrayAttr known = r.program.getOptimizerSettingsAttr())
    llvm::append_range(all, known);
  const size_t place = llvm::find_if(all,
                                     [&](mlir::Attribute entry) {
                                       return llvm::cast<mlir::StringAttr>(
                                                  llvm::cast<mlir::ArrayAttr>(entry)[0]) == name;
                                     }) -
                       all.begin();
  if (place == kMaxOptimizerSettings) r.fail("an optimizer may have at most {0} settings", place);
  if (place == all.size())
    all.push_back(r.b.getArrayAttr(
        {r.b.getStringAttr(name), r.b.getF64FloatAttr(value), r.b.getStringAttr(help)}));
  r.program.setOptimizerSettingsAttr(r.b.getArrayAttr(all));
  return r.wrap(ScalarOp::create(r.b, NamedType::get(r.b.getF32Type(), {}),
                                 llvm::formatv("settings[{0}]", place).str()));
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
  ReadOp read = readBehind(target);
  if (!read) r.fail("assign takes a parameter's value, or a result of state");
  value = whereTrained(r, read.lookUpVariable(*r.symbols), value, variable);
  assignWholeOrRows(r, target, r.value(value));
}

}  // namespace meshc
