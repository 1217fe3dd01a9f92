// A model's inputs, parameters, loss and default layout.

#include <cmath>

#include "ir/dsl/initial_weights.h"
#include "ir/dsl/inputs.h"
#include "ir/dsl/recorder.h"
#include "ir/layout/syntax.h"
#include "llvm/Support/JSON.h"

using namespace meshc::named;

namespace meshc {
namespace {

void claimName(Recorder& r, llvm::StringSet<>& names, const std::string& name, const char* what) {
  if (name.empty()) r.fail("each {0} needs a name", what);
  if (name == "__metadata__" || !llvm::json::isUTF8(name)) {
    r.fail("a safetensors file cannot hold a tensor named '{0}'; choose another name, in UTF-8",
           name);
  }
  if (!names.insert(name).second) {
    r.fail("there is already a {0} named '{1}'; use its tensor again, or choose another name", what,
           name);
  }
}

/// The examples' dimensions come first, as they do in files, whatever order the model wants.
InputOp declareInput(Recorder& r, const std::string& name, const Shape& shape, DType dtype) {
  r.requireOutside("the input '" + name + "' is declared", "declare it before");
  claimName(r, r.inputNames, name, "model input");
  const Dims dims = r.dimensions(shape);
  Dims examples;
  for (const char* example : {"outer_batch", "batch"}) {
    if (const Dimension* dim = lookUp(dims, r.b.getStringAttr(example))) examples.push_back(*dim);
  }
  for (InputOp other : r.function.getOps<InputOp>()) {
    const DimsRef others = dimsOf(other).take_front(other.getExampleRank());
    if (examples.empty() || others.empty() || DimsRef(examples) == others) continue;
    r.fail("the input '{0}' has the examples {1}, but '{2}' has {3}; give both the same", name,
           r.describe(examples), other.getName(), r.describe(others));
  }
  const Dims stored = join(examples, without(dims, examples));
  return InputOp::create(r.b, NamedType::get(r.type(dtype), stored), name, sizesOf(stored),
                         examples.size(), "", 0, false, "", "", 0, nullptr);
}

InputOp declareIds(Recorder& r, const std::string& name, const Shape& shape, const Dim& indexed) {
  InputOp op = declareInput(r, name, shape, DType::i32);
  op.setIndexed(indexed.name);
  op.setIndexedSize(r.dimension(indexed).size);
  return op;
}

Tensor inOrder(Recorder& r, InputOp op, const Shape& shape) {
  return r.wrap(named::broadcast(r.b(op), r.dimensions(shape)));
}

DefaultRuleOp addRule(Recorder& r, const Rule& rule) {
  named::Builder b = r.metadata();
  return DefaultRuleOp::create(b, rule.dimension,
                               b.getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(rule.axes)),
                               nullptr);
}

}  // namespace

Tensor Model::input(const std::string& name, const Shape& shape, Where where) {
  Recorder& r = Recorder::at(where);
  return inOrder(r, declareInput(r, name, shape, DType::f32), shape);
}

Tensor Model::input(const std::string& name, const Shape& shape, const Dim& indexed, Where where) {
  Recorder& r = Recorder::at(where);
  return inOrder(r, declareIds(r, name, shape, indexed), shape);
}

Tensor Model::labels(const std::string& name, const Shape& shape, const Dim& indexed,
                     Tensor repeats, Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = declareIds(r, name, shape, indexed);
  op.setLabel(true);
  if (repeats.defined()) {
    InputOp source = inputBehind(r.value(repeats));
    if (!source || source.getType() != op.getType() || source.getLabel() ||
        source.getIndexedSize() > op.getIndexedSize()) {
      r.fail("the labels '{0}' can only repeat an integer input of their shape and range", name);
    }
    op.setRepeats(source.getName());
  }
  return inOrder(r, op, shape);
}

void Model::limit_labels(Tensor labels, const Dim& most, Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = inputBehind(r.value(labels));
  if (!op || !op.getLabel() || !op.getRepeats().empty()) {
    r.fail("limit_labels takes a result of m.labels that repeats no input");
  }
  op.setLimitedBy(most.name);
  op.setMostLabels(r.dimension(most).size);
}

Tensor Model::parameter(const std::string& name, const Shape& shape, Initializer initializer,
                        Where where) {
  std::vector<Shape> axes;
  for (const Dim& dim : shape) axes.push_back({dim});
  return packed_parameter(name, axes, initializer, where);
}

Tensor Model::packed_parameter(const std::string& name, const std::vector<Shape>& axes,
                               Initializer initializer, Where where) {
  Recorder& r = Recorder::at(where);
  return r.partOf(r.declareParameter(name, {}, axes, initializer));
}

Tensor Model::itemized_parameter(const std::string& name, const Dim& items,
                                 const std::vector<Shape>& axes, Initializer initializer,
                                 Where where) {
  Recorder& r = Recorder::at(where);
  if (llvm::StringRef(name).count("{}") != (r.stack ? 2U : 1U))
    r.fail(
        "the name '{0}' needs a {{} for the item's number, after the layer's if it is in a stack",
        name);
  if (items.size > kMaxLayers)
    r.fail("'{0}' has {1} items; the limit is {2}", name, items.size, kMaxLayers);
  return r.partOf(r.declareParameter(name, {items}, axes, initializer));
}

ReadOp Recorder::declareParameter(const std::string& name, const Shape& items,
                                  const std::vector<Shape>& axes, Initializer initializer,
                                  VariableKind kind) {
  const auto [distribution, first, second] = initializer;
  if (!std::isfinite(static_cast<float>(first)) || !std::isfinite(static_cast<float>(second))) {
    fail("the initial values of '{0}' are not finite", name);
  }
  Shape shape;
  llvm::SmallVector<int64_t> storedShape;
  std::string storedName = name;
  if (stack) {
    shape.push_back({stack.getDim().str(), stack.getDimension().size});
    if (name.find("{}") == std::string::npos) storedName = shape[0].name + ".{}." + name;
  }
  llvm::append_range(shape, items);
  for (const Shape& axis : axes) {
    llvm::append_range(shape, axis);
    storedShape.push_back(numElements(dimensions(axis)));
  }
  named::Builder outside = outsideStack();
  // A parameter is trained once a gradient is known to reach it.
  ReadOp op =
      declare(outside, storedName, NamedType::get(type(DType::f32), dimensions(shape)), kind);
  VariableOp variable = op.lookUpVariable(*symbols);
  variable.setStoredShape(llvm::ArrayRef(storedShape));
  variable.setStacked(stack != nullptr);
  variable.setItemized(!items.empty());
  variable.setInitial(static_cast<Distribution>(distribution));
  variable.setA(llvm::APFloat(first));
  variable.setB(llvm::APFloat(second));
  if (usesInitialWeights) {
    markAsCopy(*this, op);
    return op;
  }
  for (const std::string& own : variable.getStoredNames())
    claimName(*this, variableNames, own,
              variable.isParameter() ? "parameter" : "parameter or state");
  if (variable.isParameter()) parameters.push_back({variable, op, items, axes});
  return op;
}

Tensor Recorder::partOf(ReadOp read) {
  return wrap(stack && read.lookUpVariable(*symbols).getStacked() ? stack.sliceOf(read)
                                                                  : read.getResult());
}

void Model::optional_name_prefix(const std::string& prefix) {
  Recorder::current().program.setOptionalNamePrefix(prefix);
}

void Model::tied_name(Tensor parameter, const std::string& name, const std::string& remedy,
                      Where where) {
  Recorder& r = Recorder::at(where);
  if (r.usesInitialWeights) return;
  auto op = r.value(parameter).value.getDefiningOp<ReadOp>();
  if (!op) r.fail("tied_name takes a parameter that is declared outside any stack");
  claimName(r, r.variableNames, name, "parameter");
  VariableOp variable = op.lookUpVariable(*r.symbols);
  variable.setTiedNamesAttr(
      withEntry(variable.getTiedNamesAttr(), name, r.b.getStringAttr(remedy)));
}

void Model::minimize(Tensor loss, Where where) {
  Recorder& r = Recorder::at(where);
  r.requireOutside("minimize is called", "carry the loss out of it");
  if (r.loss) r.fail("minimize is called twice; add the losses up and call it once");
  r.loss = r.value(loss, DType::f32, "the loss");
  if (!dimsOf(r.loss).empty()) {
    r.fail("the loss must be a scalar, not {0}; reduce it with mean or sum",
           r.describe(dimsOf(r.loss)));
  }
}

void Model::mesh(const Shape& dims, Where where) {
  Recorder& r = Recorder::at(where);
  const std::string text = printExtents(toExtents(r.dimensions(dims)));
  try {
    r.program.setMeshAttr(MeshAttr::get(r.b.getContext(), parseMesh(text)));
  } catch (const SyntaxError& error) {
    r.fail("{0}", error.what());
  }
}

void Model::split(const Dim& dim, int mesh_position, Where where) {
  Recorder& r = Recorder::at(where);
  if (mesh_position < 0)
    r.fail("positions in the mesh count from 0, so {0} is none", mesh_position);
  addRule(r, {r.dimension(dim).name.str()}).setPosition(mesh_position);
}

void Model::split(const Dim& dim, const std::string& mesh_dim, Where where) {
  layout(Recorder::at(where).dimension(dim).name.str() + ":" + mesh_dim, where);
}

void Model::layout(const std::string& rules, Where where) {
  Recorder& r = Recorder::at(where);
  try {
    for (const Rule& rule : parseRules(rules)) addRule(r, rule);
  } catch (const SyntaxError& error) {
    r.fail("in the layout '{0}': {1}", rules, error.what());
  }
}

void Model::split_like(const Dim& follower, const Dim& leader, Where where) {
  Recorder& r = Recorder::at(where);
  r.program.setFollowsAttr(withEntry(
      r.program.getFollowsAttr(), r.dimension(follower).name.getValue(), r.dimension(leader).name));
}

}  // namespace meshc
