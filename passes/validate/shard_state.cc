#include "llvm/ADT/StringExtras.h"
#include "passes/common/loop_results.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"
#include "passes/validate/shard_axes.h"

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

/// By the symbols of the variables that they apply to.
using Renamings = DenseMap<StringRef, Renaming>;

/// Chooses each parameter's shards, which its optimizer state shares, and adds their rules.
class ShardPlanner {
 public:
  explicit ShardPlanner(ProgramOp program)
      : program(program),
        layout(layoutOf(program)),
        stages(pipelineAxes(program.getMainFunction(), layout)),
        shardAxes(chooseShardAxes(program, layout)) {
    if (program.getPadded()) padded.insert_range(*program.getPadded());
    for (ReadRowsOp rows : program.getMainFunction().getOps<ReadRowsOp>())
      sparseTables.insert(rows.getTable().getDefiningOp<ReadOp>().getName());
  }

  Renamings run() {
    Renamings renamings;
    for (VariableOp variable : program.getOps<VariableOp>()) {
      if (!variable.isParameter()) continue;
      if (const std::optional<Renaming> renaming = choose(variable))
        renamings[variable.getSymName()] = *renaming;
    }
    for (VariableOp variable : program.getOps<VariableOp>()) {
      const auto found = renamings.find(variable.getOf().value_or(variable.getSymName()));
      if (found == renamings.end()) continue;
      const Renaming renaming = found->second;
      renamings[variable.getSymName()] = renaming;
      variable.setType(renaming.apply(variable.getType()));
    }
    program.place(layout);
    if (!padded.empty())
      program.setPaddedAttr(ArrayAttr::get(program.getContext(), padded.getArrayRef()));
    return renamings;
  }

 private:
  /// The outermost dimension that the devices divide, as its shards are the most contiguous; else
  /// the one whose padding makes a device gather least. A table that is trained by rows is
  /// sharded by rows, and a step never gathers it.
  std::optional<Renaming> choose(VariableOp parameter) {
    const Axes axes = shardAxes.lookup(parameter.getSymName());
    Dims dims(parameter.getType().getDims().drop_front(parameter.getStacked() ? 1 : 0));
    if (sparseTables.contains(parameter.getSymName())) dims.truncate(1);
    llvm::erase_if(dims, [&](Dimension dim) { return !stages.empty() && axesOf(dim) == stages; });
    if (axes.empty() || dims.empty()) return std::nullopt;

    auto growthOf = [&](Dimension dim) {
      const int64_t ways = layout.ways(axesOf(dim)) * layout.ways(axes);
      return static_cast<double>(llvm::alignTo(dim.size, ways)) / static_cast<double>(dim.size);
    };
    // Padding shifts the cuts of a dimension that is split already, so all of it is gathered.
    auto gatheredOf = [&](Dimension dim) {
      const double growth = growthOf(dim);
      return growth > 1 ? growth * static_cast<double>(layout.ways(axesOf(dim))) : 1;
    };
    const Dimension dim = *std::ranges::min_element(dims, {}, gatheredOf);
    const std::string name = dim.name.str() + "@" + llvm::join(layout.namesOf(axes), "@");
    const Renaming renaming{dim, {StringAttr::get(program.getContext(), name), dim.size}};
    if (growthOf(dim) > 1) padded.insert(renaming.sharded.name);
    Axes all = axesOf(dim);
    llvm::append_range(all, axes);
    const Rule rule{name, layout.namesOf(all)};
    if (!llvm::is_contained(layout.rules, rule)) layout.rules.push_back(rule);
    return renaming;
  }

  Axes axesOf(Dimension dim) const { return layout.splittingAxesOf(dim.name.getValue()); }

  ProgramOp program;
  Layout layout;
  Axes stages;
  DenseMap<StringRef, Axes> shardAxes;
  SetVector<Attribute> padded;
  DenseSet<StringRef> sparseTables;
};

/// The model reads whole parameters, and the update works on shards.
class Sharder {
 public:
  Sharder(FunctionOp function, const Renamings& renamings)
      : function(function),
        update(function.getUpdate()),
        renamings(renamings),
        zero(function.getProgram().getZero()),
        hasLoop(accumulates(function)) {}

  void run() {
    for (ReadOp read : llvm::to_vector(function.getOps<ReadOp>())) {
      if (renamings.contains(read.getName())) shardRead(read, renamings.at(read.getName()));
    }
    if (!update) return;
    for (auto [name, gradient, argument] :
         llvm::zip(update.getParameters().getAsValueRange<FlatSymbolRefAttr>(),
                   update.getGradientsMutable(), update.getBody()->getArguments())) {
      if (!renamings.contains(name) || !has(dimsOf(argument), renamings.at(name).whole.name))
        continue;
      gradient.set(shardOf(gradient.get(), renamings.at(name)));
      rename(argument, renamings.at(name));
    }
    for (Operation& op : *update.getBody()) followOperands(&op);
  }

 private:
  void rename(Value value, const Renaming& renaming) {
    if (!has(dimsOf(value), renaming.whole.name)) return;
    value.setType(renaming.apply(value.getType()));
    renamed[value] = renaming;
  }

  /// At stage 3, each layer gathers its own slice of a stack.
  void shardRead(ReadOp read, const Renaming& renaming) {
    Value whole;
    for (OpOperand& use : llvm::make_early_inc_range(read->getUses())) {
      if ((update && update->isAncestor(use.getOwner())) || isa<ReadRowsOp>(use.getOwner()))
        continue;
      auto scan = dyn_cast<ScanOp>(use.getOwner());
      if (zero == 3 && scan && scan.getKind() == LoopKind::layers &&
          use.getOperandNumber() >= scan.getNumCarried()) {
        Value slice = scan.getBody()->getArgument(use.getOperandNumber());
        const Value gathered = regroup(slice, slice.getType());
        slice.replaceAllUsesExcept(gathered, gathered.getDefiningOp());
        rename(slice, renaming);
      } else {
        if (!whole) whole = regroup(read, read.getType());
        use.set(whole);
      }
    }
    rename(read, renaming);
  }

  /// A layer's gradient is scattered at once, unless stage 1 first sums it over the microbatches.
  Value shardOf(Value gradient, const Renaming& renaming) {
    OpOperand* slice = stackedInto(gradient);
    if (slice == nullptr || !gradient.hasOneUse() || (zero == 1 && hasLoop) ||
        !has(dimsOf(slice->get()), renaming.whole.name)) {
      return regroup(gradient, renaming.apply(gradient.getType()));
    }
    slice->set(regroup(slice->get(), renaming.apply(slice->get().getType())));
    gradient.setType(renaming.apply(gradient.getType()));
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

  FunctionOp function;
  UpdateOp update;
  const Renamings& renamings;
  uint64_t zero;
  bool hasLoop;
  DenseMap<Value, Renaming> renamed;
};

struct ShardStatePass : impl::ShardStateBase<ShardStatePass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (program.getZero() == 0) return markAllAnalysesPreserved();
    const Renamings renamings = ShardPlanner(program).run();
    for (const FunctionOp function : program.getOps<FunctionOp>())
      Sharder(function, renamings).run();
  }
};

}  // namespace
}  // namespace meshc
