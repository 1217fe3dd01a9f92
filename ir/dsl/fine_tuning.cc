#include "ir/dsl/fine_tuning.h"

#include <fnmatch.h>

#include <cmath>

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;
using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

using Parameter = Recorder::Parameter;

/// PEFT's names for every product but the head's, and for the model within its own.
constexpr StringRef kAllLinear = "all-linear", kPeftPrefix = "base_model.model.";

StringRef moduleOf(StringRef name) {
  name.consume_back(".weight");
  return name;
}

bool isNamed(StringRef module, StringRef target) {
  return module.consume_back(target) && (module.empty() || module.ends_with("."));
}

/// Which of its two axes every use of a weight contracts, if it is only ever multiplied so.
std::optional<size_t> inputAxisOf(Recorder& r, const Parameter& weight) {
  const auto uses = usesOf(weight);
  if (weight.axes.size() != 2 || uses.empty()) return std::nullopt;
  for (const size_t axis : {0, 1}) {
    auto contracts = [&](mlir::OpOperand* use) {
      auto product = llvm::dyn_cast<EinsumOp>(use->getOwner());
      if (!product) return false;
      const DimsRef other = dimsOf(product->getOperand(1 - use->getOperandNumber()));
      const Dims in = r.dimensions(weight.axes[axis]), out = r.dimensions(weight.axes[1 - axis]);
      return sameSet(without(dimsOf(use->get()), dimsOf(product)), in) && covers(other, in) &&
             common(other, out).empty();
    };
    if (llvm::all_of(uses, contracts)) return axis;
  }
  return std::nullopt;
}

void replaceResult(Recorder& r, Value old, Value with) {
  old.replaceAllUsesExcept(with, with.getDefiningOp());
  auto replace = [&](Value& held) { held = held == old ? with : held; };
  replace(r.loss);
  if (r.generated) replace(r.generated->logits);
  for (auto& [name, value] : r.predictions) replace(value);
  for (auto& [name, metric] : r.metrics) {
    for (auto& [sum, count] : metric.terms) {
      replace(sum);
      replace(count);
    }
  }
}

ScanOp stackAround(mlir::Operation* op) {
  auto scan = op->getParentOfType<ScanOp>();
  return !scan || scan.getKind() == LoopKind::layers ? scan : stackAround(scan);
}

bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

/// An adapter holds no state but that of a new head.
void leaveStateToBase(Recorder& r) {
  for (Recorder::State& state : r.states) {
    if (state.variable.getFresh()) continue;
    if (state.next) {
      r.b.setLoc(state.variable.getLoc());
      r.fail(
          "training changes the state '{0}', which an adapter cannot hold; keep it as it is with "
          "--freeze, such as --freeze '*{1}'",
          state.variable.getStoredName(),
          state.variable.getStoredName().substr(state.variable.getStoredName().rfind('.') + 1));
    }
    state.variable.setBase(true);
  }
}

/// x W becomes x W + (x A) B alpha / rank.
void adapt(Recorder& r, Parameter weight, size_t inputAxis) {
  const LoraSettings& lora = r.settings.lora;
  const Shape in = weight.axes[inputAxis], out = weight.axes[1 - inputAxis],
              rank{{"lora_rank", lora.rank}};
  const auto uses = usesOf(weight);
  const mlir::OpBuilder::InsertionGuard guard(r.b);
  r.b.setLoc(weight.variable.getLoc());
  if (weight.variable.getStacked()) {
    r.b.setInsertionPoint(r.stack = stackAround(uses[0]->getOwner()));
  } else {
    r.b.setInsertionPointAfter(weight.read);
  }
  const std::string name = (kPeftPrefix + moduleOf(weight.variable.getStoredName())).str();
  const double bound = 1 / std::sqrt(numElements(r.dimensions(in)));
  const ReadOp down =
      r.declareParameter(name + ".lora_A.weight", weight.items, {rank, in}, uniform(-bound, bound));
  const ReadOp up = r.declareParameter(name + ".lora_B.weight", weight.items, {out, rank}, zeros());
  for (ReadOp read : {down, up}) read.lookUpVariable(*r.symbols).setFresh(true);
  for (mlir::OpOperand* use : uses) {
    auto product = llvm::cast<EinsumOp>(use->getOwner());
    r.stack = stackAround(product);
    r.b.setInsertionPointAfter(product);
    r.callers.push_back(product.getLoc());
    const Expr x =
        r.value(dropout(r.wrap(product->getOperand(1 - use->getOperandNumber())), lora.dropout));
    r.callers.pop_back();
    r.b.setLoc(product.getLoc());
    const Dims thin = join(without(dimsOf(product), r.dimensions(out)), r.dimensions(rank));
    const Expr reduced =
        einsum(x, r.value(r.partOf(down)), thin) * (lora.alpha / static_cast<double>(lora.rank));
    replaceResult(r, product,
                  r.b(product) + einsum(reduced, r.value(r.partOf(up)), dimsOf(product)));
  }
  r.stack = nullptr;
}

/// Whether `target` names the module of `weight` in all its layers.
bool isTarget(Recorder& r, Parameter weight, StringRef target) {
  if (target == kAllLinear)
    return weight.items.empty() && !isIndexed(r, weight) && inputAxisOf(r, weight);
  const std::vector<std::string> names = weight.variable.getStoredNames();
  const size_t count =
      llvm::count_if(names, [&](StringRef name) { return isNamed(moduleOf(name), target); });
  if (count == 0 || count == names.size()) return count != 0;
  r.fail(
      "--lora-targets '{0}' names only some layers of '{1}'; a stack is adapted whole, so leave "
      "the number out",
      target, weight.variable.getStoredName());
}

[[noreturn]] void refuseTarget(Recorder& r, StringRef target) {
  llvm::SetVector<StringRef> modules;
  for (Parameter weight : r.parameters) {
    const StringRef module = moduleOf(weight.variable.getStoredName());
    if (!weight.variable.getFresh() && inputAxisOf(r, weight))
      modules.insert(module.substr(module.rfind('.') + 1));
  }
  r.fail("--lora-targets '{0}' names no weight that is only multiplied; the model has: {1}", target,
         modules.empty() ? "none" : llvm::join(modules, ", "));
}

}  // namespace

llvm::SmallVector<mlir::OpOperand*> usesOf(const Parameter& parameter) {
  llvm::SmallVector<mlir::OpOperand*> uses;
  for (mlir::OpOperand& use : parameter.read->getUses()) {
    auto scan = llvm::dyn_cast<ScanOp>(use.getOwner());
    if (!scan || scan.getKind() != LoopKind::layers ||
        use.getOperandNumber() < scan.getNumCarried()) {
      uses.push_back(&use);
      continue;
    }
    for (mlir::OpOperand& inner : scan.getBody()->getArgument(use.getOperandNumber()).getUses())
      uses.push_back(&inner);
  }
  return uses;
}

Tensor itemNumbers(Recorder& r, VariableOp variable) {
  const DimsRef items = variable.getType().getDims().take_front(variable.getItemRank());
  return r.wrap(flatIndex(r.b, items, items, r.b.getI32Type()));
}

bool isIndexed(Recorder& r, const Parameter& parameter) {
  auto indexes = [&](InputOp input) {
    return input.getLabel() && has(dimsOf(ReadOp(parameter.read)), input.getIndexedAttr());
  };
  return llvm::any_of(r.function.getOps<InputOp>(), indexes) ||
         llvm::any_of(usesOf(parameter),
                      [](mlir::OpOperand* use) { return llvm::isa<GatherOp>(use->getOwner()); });
}

void markNewHeads(Recorder& r) {
  auto mark = [&](VariableOp variable) {
    variable.setFresh(llvm::any_of(r.newHeads, [&](const std::string& head) {
      return variable.getStoredName().starts_with(head + ".");
    }));
  };
  for (const Parameter& parameter : r.parameters) mark(parameter.variable);
  for (const Recorder::State& state : r.states) mark(state.variable);
}

void addAdapters(Recorder& r) {
  const LoraSettings& lora = r.settings.lora;
  if (lora.rank == 0) return;
  std::vector<std::string> targets = lora.targets.empty() ? r.loraTargets : lora.targets;
  if (targets.empty()) targets = {kAllLinear.str()};
  llvm::MapVector<size_t, size_t> inputAxes;
  for (const std::string& target : targets) {
    bool isFound = false;
    for (auto [i, weight] : llvm::enumerate(r.parameters)) {
      if (weight.variable.getFresh() || !isTarget(r, weight, target)) continue;
      const std::optional<size_t> axis = inputAxisOf(r, weight);
      if (!axis) refuseTarget(r, target);
      inputAxes[i] = *axis;
      isFound = true;
    }
    if (!isFound) refuseTarget(r, target);
  }
  for (Parameter& parameter : r.parameters)
    parameter.variable.setBase(!parameter.variable.getFresh());
  leaveStateToBase(r);
  const size_t axis = inputAxes.front().second;
  for (const auto& [i, own] : inputAxes) {
    if (own != axis) {
      r.fail(
          "files hold some of the targeted weights as [in, out] and others as [out, in], which one "
          "adapter cannot describe; give --lora-targets of one kind");
    }
    adapt(r, r.parameters[i], own);
  }
  if (llvm::is_contained(targets, kAllLinear)) targets.clear();
  mlir::Builder& b = r.b;
  r.program.setLoraAttr(b.getDictionaryAttr(
      {b.getNamedAttr("rank", b.getI64IntegerAttr(lora.rank)),
       b.getNamedAttr("alpha", b.getF64FloatAttr(lora.alpha)),
       b.getNamedAttr("dropout", b.getF64FloatAttr(lora.dropout)),
       b.getNamedAttr("targets", b.getStrArrayAttr(llvm::to_vector_of<StringRef>(targets))),
       b.getNamedAttr("fan_in_fan_out", b.getBoolAttr(axis == 0))}));
}

void freezeState(Recorder& r, VariableOp state) {
  const std::vector<std::string> names = state.getStoredNames();
  const size_t frozen = llvm::count_if(names, [&](const std::string& name) {
    return llvm::any_of(r.settings.frozen,
                        [&](const std::string& pattern) { return matches(pattern, name); });
  });
  if (frozen != 0 && frozen != names.size()) {
    r.fail(
        "--freeze names only some layers of the state '{0}'; name all of them, or only parameters, "
        "with patterns that end in .weight and .bias",
        state.getStoredName());
  }
  state.setBase(frozen != 0);
}

void freezeParameters(Recorder& r) {
  if (r.settings.frozen.empty()) return;
  Recorder::at(r.definition.where);
  llvm::StringSet<> used;
  for (Recorder::State& state : r.states) {
    for (const std::string& name : state.variable.getStoredNames()) {
      for (const std::string& pattern : r.settings.frozen) {
        if (matches(pattern, name)) used.insert(pattern);
      }
    }
  }
  for (Parameter& parameter : r.parameters) {
    const std::vector<std::string> names = parameter.variable.getStoredNames();
    llvm::SetVector<int64_t> items;
    for (const auto [i, name] : llvm::enumerate(names)) {
      for (const std::string& pattern : r.settings.frozen) {
        if (!matches(pattern, name)) continue;
        used.insert(pattern);
        items.insert(static_cast<int64_t>(i));
      }
    }
    // An adapter holds all its tensors, trained or not.
    if (items.size() == names.size() &&
        !(r.settings.lora.rank > 0 && parameter.variable.getFresh())) {
      parameter.variable.setBase(true);
    } else if (!items.empty() && !parameter.variable.getBase()) {
      parameter.variable.setFrozenItems(items.getArrayRef());
    }
  }
  for (const std::string& pattern : r.settings.frozen) {
    if (used.contains(pattern)) continue;
    r.fail("--freeze '{0}' matches no parameter; a pattern must match a whole name{1}", pattern,
           r.parameters.empty()
               ? ""
               : ", such as '" + r.parameters.back().variable.getStoredNames()[0] + "'");
  }
}

void Model::new_head(const std::string& name) { Recorder::current().newHeads.push_back(name); }

void Model::lora_targets(const std::vector<std::string>& modules) {
  Recorder::current().loraTargets = modules;
}

}  // namespace meshc
