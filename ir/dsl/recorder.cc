#include "ir/dsl/recorder.h"

#include <cmath>

#include "ir/dsl/fine_tuning.h"
#include "ir/dsl/initial_weights.h"
#include "ir/layout/syntax.h"
#include "ir/named/generation.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

thread_local Recorder* running = nullptr;
const ModelDefinition* lastDefinition = nullptr;

}  // namespace

ModelDefinition::ModelDefinition(const char* name, void (*define)(Model&), Where where) noexcept
    : name(name), define(define), where(where), previous(std::exchange(lastDefinition, this)) {}

const ModelDefinition* lastDefinedModel() { return lastDefinition; }

mlir::OwningOpRef<mlir::ModuleOp> recordModel(mlir::MLIRContext& context,
                                              const ModelDefinition& definition,
                                              const Settings& settings) {
  context.loadDialect<NamedDialect>();
  return Recorder(context, definition, settings).run();
}

Recorder::Recorder(mlir::MLIRContext& context, const ModelDefinition& definition,
                   const Settings& settings)
    : definition(definition), settings(settings), b(mlir::UnknownLoc::get(&context), &context) {
  b.setLoc(locate(definition.where));
  module = mlir::ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());
  program = ProgramOp::create(b, mlir::TypeRange(), {},
                              ProgramOp::Properties{.model = b.getStringAttr(definition.name)});
  b.setInsertionPointToEnd(&program.getRegion().emplaceBlock());
  const mlir::StringAttr name =
      b.getStringAttr(kFunctionNames[static_cast<size_t>(settings.function)]);
  function = FunctionOp::create(b, mlir::TypeRange(), {}, FunctionOp::Properties{.sym_name = name});
  function.setShortBatches(settings.function == ModelFunction::evaluate ||
                           settings.function == ModelFunction::predict);
  b.setInsertionPointToEnd(&function.getRegion().emplaceBlock());
  symbols.emplace(program);
  running = this;
}

Recorder::~Recorder() { running = nullptr; }

mlir::OwningOpRef<mlir::ModuleOp> Recorder::run() {
  Model model;
  definition.define(model);
  at(definition.where);
  if (!loss && servesTraining()) {
    fail("the model has no loss: end it with m.minimize(loss){0}",
         predictions.empty() ? "" : ", or give --for predict");
  }
  if (!settings.features.empty() && !readsFeatures) {
    fail(
        "{0} takes no features, so it would ignore '{1}'; drop --feature and --schema, or call "
        "m.features()",
        definition.name, settings.features[0].name);
  }
  if (settings.packs && !readsPositions) {
    fail("{0} would let packed documents see each other; drop --pack, or call m.positions",
         definition.name);
  }
  keepOtherConfigKeys();
  finishSettings();
  markNewHeads(*this);
  addAdapters(*this);
  freezeParameters(*this);
  shareFrozenOriginals(*this);
  if (settings.function == ModelFunction::step) {
    recordUpdate();
  } else if (settings.function == ModelFunction::generate) {
    recordGeneration();
  } else {
    if (settings.function == ModelFunction::evaluate) recordMetrics();
    recordPredictions();
  }
  return std::move(module);
}

Recorder& Recorder::current() {
  if (running == nullptr) {
    throw std::logic_error("tensors exist only inside MESHC_MODEL, on the thread that runs it");
  }
  return *running;
}

Recorder& Recorder::at(Where where) {
  Recorder& r = current();
  r.b.setLoc(r.locate(where));
  return r;
}

mlir::Location Recorder::locate(Where where) {
  const mlir::Location own =
      mlir::FileLineColLoc::get(b.getContext(), where.file_name(), where.line(), where.column());
  return callers.empty() ? own : mlir::CallSiteLoc::get(own, callers.back());
}

Caller::Caller(Where where) {
  Recorder& r = Recorder::at(where);
  r.callers.push_back(r.b.getLoc());
}

Caller::~Caller() { running->callers.pop_back(); }

void require(bool condition, const std::string& message, Where where) {
  if (!condition) Recorder::at(where).fail("{0}", message);
}

Expr Recorder::value(Tensor tensor) {
  if (!tensor.defined()) fail("this Tensor was declared but never given a value");
  Value value = Value::getFromOpaquePointer(tensor.value_);
  if (!value.getParentRegion()->isAncestor(b.getInsertionBlock()->getParent())) {
    fail("a tensor made inside a {0} is used after it; return it from the {0}'s block instead",
         wordForBlock(value.getParentBlock()->getParentOp()));
  }
  return b(value);
}

Expr Recorder::value(Tensor tensor, DType dtype, llvm::StringRef what) {
  const Expr x = value(tensor);
  if (elementOf(x) != type(dtype)) {
    fail("{0} must be {1}, not {2}; convert it with cast(x, DType::{1})", what,
         describe(type(dtype)), describe(elementOf(x)));
  }
  return x;
}

Expr Recorder::value(const Operand& operand, mlir::Type element) {
  if (!operand.number) {
    const Expr x = value(operand.tensor);
    if (elementOf(x) == element) return x;
    fail("this mixes {0} and {1}; convert one with cast(x, DType::{0})", describe(element),
         describe(elementOf(x)));
  }
  const double number = *operand.number;
  const bool fits = element.isInteger(1) ? number == 0 || number == 1
                                         : number == std::trunc(number) && number >= INT32_MIN &&
                                               number <= INT32_MAX;
  if (element.isInteger() && !fits) {
    fail("{0} cannot hold the number {1:E}; convert the tensor with cast(x, DType::f32)",
         describe(element), number);
  }
  return b.constant(number, element);
}

Dimension Recorder::dimension(const Dim& dim) {
  if (!isDimensionName(dim.name)) {
    fail("a layout cannot name the dimension '{0}': use a name without spaces or any of , ; . : +",
         dim.name);
  }
  if (dim.size < 1 || dim.size > kMaxDimensionSize) {
    fail("the dimension {0} has size {1}; a size is at least 1, and the limit is {2}", dim.name,
         dim.size, kMaxDimensionSize);
  }
  return {b.getStringAttr(dim.name), dim.size};
}

Dims Recorder::dimensions(const Shape& shape) {
  Dims dims;
  for (const Dim& dim : shape) {
    if (has(dims, b.getStringAttr(dim.name))) {
      fail("a shape must not have repeated dimensions, but {0} comes twice; name the second apart",
           dim.name);
    }
    dims.push_back(dimension(dim));
  }
  checkLimits(dims);
  return dims;
}

mlir::Type Recorder::type(DType dtype) {
  if (dtype == DType::f32) return b.getF32Type();
  return b.getIntegerType(dtype == DType::i32 ? 32 : 1);
}

llvm::StringRef Recorder::describe(mlir::Type element) {
  if (element.isInteger(1)) return "boolean";
  return element.isInteger() ? "i32" : "f32";
}

Dimension Recorder::dimensionOf(Value x, const Dim& dim) {
  const Dimension wanted = dimension(dim);
  if (!has(dimsOf(x), wanted.name)) fail("{0} has no dimension {1}", describe(dimsOf(x)), dim.name);
  checkMeeting(dimsOf(x), wanted);
  return wanted;
}

void Recorder::checkMeeting(DimsRef first, DimsRef second) {
  for (const Dimension dim : first) {
    const Dimension* other = lookUp(second, dim.name);
    if (other == nullptr || other->size == dim.size) continue;
    fail(
        "the dimension {0} has size {1} in {2} but {3} in {4}; make the sizes agree, or rename one",
        dim.name.getValue(), dim.size, describe(first), other->size, describe(second));
  }
}

void Recorder::checkLimits(DimsRef dims) {
  if (dims.size() > kMaxTensorRank) {
    fail("{0} has {1} dimensions; the limit is {2}", describe(dims), dims.size(), kMaxTensorRank);
  }
  int64_t room = (int64_t{1} << 62) / static_cast<int64_t>(sizeof(float));
  for (const Dimension dim : dims) room /= dim.size;
  if (room == 0) fail("{0} is too large: the limit is 2^62 bytes in a tensor", describe(dims));
}

Tensor Recorder::wrap(Value value) {
  checkLimits(dimsOf(value));
  Tensor tensor;
  tensor.value_ = value.getAsOpaquePointer();
  return tensor;
}

Shape Tensor::shape(Where where) const {
  Shape shape;
  for (const Dimension dim : dimsOf(Recorder::at(where).value(*this))) {
    shape.push_back({dim.name.str(), dim.size});
  }
  return shape;
}

DType Tensor::dtype(Where where) const {
  const mlir::Type element = elementOf(Recorder::at(where).value(*this));
  if (element.isInteger(1)) return DType::boolean;
  return element.isInteger() ? DType::i32 : DType::f32;
}

llvm::StringRef wordForBlock(mlir::Operation* op) {
  auto scan = llvm::dyn_cast<ScanOp>(op);
  if (!scan) return "custom gradient";
  return scan.getKind() == LoopKind::layers ? "stack" : "scan";
}

llvm::SmallVector<mlir::Operation*> Recorder::openBlocks() const {
  llvm::SmallVector<mlir::Operation*> open;
  for (mlir::Operation* op = b.getInsertionBlock()->getParentOp();
       llvm::isa<ScanOp, CustomGradientOp>(op); op = op->getParentOp()) {
    open.push_back(op);
  }
  return open;
}

void Recorder::requireOutside(const std::string& subject, llvm::StringRef remedy) {
  if (const auto open = openBlocks(); !open.empty())
    fail("{0} inside a {1}; {2}", subject, wordForBlock(open.front()), remedy);
}

named::Builder Recorder::outsideStack() {
  named::Builder outside = b;
  if (const auto open = openBlocks(); !open.empty()) outside.setInsertionPoint(open.back());
  return outside;
}

named::Builder Recorder::metadata() {
  named::Builder outside = b;
  outside.setInsertionPoint(program);
  return outside;
}

ReadOp Recorder::declare(named::Builder& reader, const std::string& name, NamedType type,
                         VariableKind kind) {
  // The other functions will be linked into this program.
  const bool isTaken = llvm::is_contained(kFunctionNames, name) || isDecodingFunction(name);
  const std::string symbol = isTaken ? name + "_" : name;
  VariableOp::Properties properties;
  properties.setSymName(b.getStringAttr(symbol));
  properties.setKind(VariableKindAttr::get(b.getContext(), kind));
  properties.setType(mlir::TypeAttr::get(type));
  properties.setSizes(b.getDenseI64ArrayAttr(sizesOf(type.getDims())));
  mlir::OpBuilder detached(b.getContext());
  auto variable = VariableOp::create(detached, b.getLoc(), mlir::TypeRange(), {}, properties);
  if (symbols->insert(variable, function->getIterator()) != name) variable.setStoredAs(name);
  // Only training has to keep what it does not read.
  if (!servesTraining()) variable.setPrivate();
  return ReadOp::create(reader, type, variable.getSymName());
}

Expr Recorder::randomKey() {
  named::Builder outside = outsideStack();
  const mlir::Type i64 = b.getI64Type();
  Value key = ScalarOp::create(outside, NamedType::get(i64, {}), "random_key");
  // Each turn of the loops adds a number of its own.
  double turns = 1;
  const auto open = openBlocks();
  for (mlir::Operation* op : llvm::reverse(open)) {
    auto loop = llvm::dyn_cast<ScanOp>(op);
    if (!loop) continue;
    outside.setInsertionPoint(loop);
    const Expr turn = convert(outside.iota(loop.getDimension()), i64);
    key = loop.sliceOf(outside(key) + (turns == 1 ? turn : turn * turns));
    turns *= static_cast<double>(loop.getSize());
  }
  return b(key);
}

}  // namespace meshc
