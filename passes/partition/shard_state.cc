#include "ir/layout/syntax.h"
#include "llvm/ADT/StringExtras.h"
#include "passes/common/dependencies.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"
#include "passes/partition/prune_scans.h"
#include "passes/passes.h"
#include "passes/validate/pad_dimensions.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SHARDSTATE
#include "passes/passes.h.inc"

namespace {

/// A dimension of a parameter, and its name in the shards.
struct Renaming {
  Dimension whole, sharded;

  NamedType apply(Type type) const {
    const auto named = cast<NamedType>(type);
    return named.withDims(replace(named.getDims(), whole.name, sharded));
  }
};

Value regroup(Value x, Type type) {
  named::Builder b(x.getLoc(), x.getContext());
  b.setInsertionPointAfterValue(x);
  return RegroupOp::create(b, type, x);
}

class Sharder {
 public:
  explicit Sharder(ProgramOp program)
      : program(program),
        layout(program.parseLayout()),
        stages(pipelineAxes(program, layout)),
        hasLoop(accumulates(program)) {
    for (const Dimension dim : exampleDims(program)) llvm::append_range(batchAxes, axesOf(dim));
    SmallVector<Operation*> results;
    for (OutputOp output : program.getOps<OutputOp>()) {
      if (output.getOutcome() == Outcome::gradient) gradients[output.getVariable()] = output;
      if (output.getOutcome() != Outcome::grad_norm) {
        results.push_back(output.getValue().getDefiningOp());
      }
    }
    const DenseSet<Operation*> model = withDependencies(results);
    for (Operation& op : *program.getBody()) {
      if (!model.contains(&op) && !isa<VariableOp>(op)) update.insert(&op);
    }
    if (program.getPadded()) padded.insert_range(*program.getPadded());
  }

  void run() {
    llvm::StringMap<Renaming> byParameter;
    for (VariableOp variable : llvm::to_vector(program.getOps<VariableOp>())) {
      if (variable.getState()) {
        const auto found = byParameter.find(variable.getName().split('/').second);
        if (found != byParameter.end()) rename(variable, found->second);
      } else if (const std::optional<Renaming> renaming = choose(variable)) {
        byParameter[variable.getName()] = *renaming;
        shardParameter(variable, *renaming);
        if (OutputOp output = gradients.lookup(variable.getName())) {
          shardGradient(output.getValue(), *renaming);
        }
      }
    }
    for (Operation* op : update) followOperands(op);
    program.setLayout(printRules(layout.rules));
    if (!padded.empty())
      program.setPaddedAttr(ArrayAttr::get(program.getContext(), padded.getArrayRef()));
  }

 private:
  /// The outermost dimension that the devices divide, as its shards are the most contiguous; else
  /// the one that padding grows least.
  std::optional<Renaming> choose(VariableOp parameter) {
    Axes axes = batchAxes;
    for (const Dimension dim : dimsOf(parameter)) {
      for (const int64_t axis : axesOf(dim)) std::erase(axes, axis);
    }
    Dims dims(dimsOf(parameter).drop_front(parameter.getStacked() ? 1 : 0));
    llvm::erase_if(dims, [&](Dimension dim) { return !stages.empty() && axesOf(dim) == stages; });
    if (axes.empty() || dims.empty()) return std::nullopt;

    auto growthOf = [&](Dimension dim) {
      const int64_t ways = layout.ways(axesOf(dim)) * layout.ways(axes);
      return static_cast<double>(llvm::alignTo(dim.size, ways)) / static_cast<double>(dim.size);
    };
    const Dimension dim = *std::ranges::min_element(dims, {}, growthOf);
    const std::string name = dim.name.str() + "@" + llvm::join(layout.namesOf(axes), "@");
    const Renaming renaming{dim, {StringAttr::get(program.getContext(), name), dim.size}};
    if (growthOf(dim) > 1) padded.insert(renaming.sharded.name);
    Axes all = axesOf(dim);
    llvm::append_range(all, axes);
    const Rule rule{name, llvm::join(layout.namesOf(all), "+")};
    if (!llvm::is_contained(layout.rules, rule)) layout.rules.push_back(rule);
    return renaming;
  }

  Axes axesOf(Dimension dim) const { return layout.splittingAxesOf(dim.name.getValue()); }

  void rename(Value value, const Renaming& renaming) {
    if (!has(dimsOf(value), renaming.whole.name)) return;
    value.setType(renaming.apply(value.getType()));
    renamed[value] = renaming;
  }

  void shardParameter(VariableOp parameter, const Renaming& renaming) {
    const auto reads =
        llvm::filter_to_vector(llvm::make_pointer_range(parameter->getUses()),
                               [&](OpOperand* use) { return !update.contains(use->getOwner()); });
    if (program.getZero() == 3 && parameter.getStacked()) {
      for (OpOperand* use : reads) {
        Value slice = cast<ScanOp>(use->getOwner()).getBody()->getArgument(use->getOperandNumber());
        const Value whole = regroup(slice, slice.getType());
        slice.replaceAllUsesExcept(whole, whole.getDefiningOp());
        rename(slice, renaming);
      }
    } else {
      const Value whole = regroup(parameter, parameter.getType());
      for (OpOperand* use : reads) use->set(whole);
    }
    rename(parameter, renaming);
  }

  void shardGradient(Value gradient, const Renaming& renaming) {
    // Two parameters that are only added up have one gradient.
    if (renamed.contains(gradient)) return;
    if (program.scalesLoss()) {
      OpOperand& scaled = gradient.getDefiningOp<MulOp>().getXMutable();
      scaled.set(shardOf(scaled.get(), renaming));
      return rename(gradient, renaming);
    }
    const Value shard = shardOf(gradient, renaming);
    gradient.replaceUsesWithIf(shard,
                               [&](OpOperand& use) { return update.contains(use.getOwner()); });
    renamed[shard] = renaming;
  }

  /// A layer's gradient is scattered at once, unless stage 1 first sums it over the microbatches.
  Value shardOf(Value gradient, const Renaming& renaming) {
    OpOperand* slice = stackedInto(gradient);
    if (slice == nullptr || (program.getZero() == 1 && hasLoop)) {
      return regroup(gradient, renaming.apply(gradient.getType()));
    }
    slice->set(regroup(slice->get(), renaming.apply(slice->get().getType())));
    rename(gradient, renaming);
    return gradient;
  }

  /// An optimizer broadcasts and reduces by name, so its ops work on shards as they are.
  void followOperands(Operation* op) {
    for (const Value operand : op->getOperands()) {
      if (!renamed.contains(operand)) continue;
      const Renaming renaming = renamed.lookup(operand);
      for (const Value result : op->getResults()) rename(result, renaming);
    }
  }

  ProgramOp program;
  Layout layout;
  Axes stages, batchAxes;
  bool hasLoop;
  SetVector<Attribute> padded;
  llvm::StringMap<OutputOp> gradients;
  /// In program order, the ops that no loss or gradient depends on.
  SetVector<Operation*> update;
  DenseMap<Value, Renaming> renamed;
};

struct ShardStatePass : impl::ShardStateBase<ShardStatePass> {
  void runOnOperation() override {
    if (getOperation().getZero() == 0) return markAllAnalysesPreserved();
    pinPadding(getOperation());
    // Whatever no loss or gradient needs is taken for the update, so nothing dead may be left.
    pruneScans(getOperation());
    Sharder(getOperation()).run();
  }
};

}  // namespace
}  // namespace meshc
