#include <set>

#include "llvm/ADT/StringSet.h"
#include "passes/passes.h"
#include "passes/validate/layout_faults.h"
#include "passes/validate/strategy_faults.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_VALIDATELAYOUT
#include "passes/passes.h.inc"

namespace {

class FaultFinder {
 public:
  FaultFinder(const Layout& layout, const Padding& padding) : layout(layout), padding(padding) {}

  void visit(Shardable op) {
    const ShardingRule rule = op.getShardingRule();
    causesOfOp.clear();
    for (const Value result : op->getResults()) check(op, dimsOf(result), false);
    // A stack without parameters may be the only place of its dimension.
    if (isa<ScanOp>(op)) check(op, rule.factors, false);
    // Only sharing a mesh dimension can be new among dimensions that each passed in some tensor.
    check(op, rule.factors, true);
    for (const Dimension dim : rule.whole) {
      if (layout.axesOf(dim.name.getValue()).empty()) continue;
      const StringRef verb = op->getName().stripDialect();
      add({{Misfit::Kind::SplitAxis, ("can't " + verb + " along split axis").str(), toExtents(dim)},
           op,
           toExtents(rule.factors)});
    }
  }

  std::vector<LayoutFault> faults;

 private:
  /// Sizes tell causes apart only where they are the fault.
  using Cause = std::tuple<Misfit::Kind, std::string, std::string, int64_t>;

  void check(Operation* op, DimsRef dims, bool amongFactors) {
    const Dims padded = llvm::map_to_vector<4>(
        dims, [&](Dimension dim) { return Dimension{dim.name, padding.paddedSize(dim)}; });
    const auto [entry, isNew] =
        misfits.try_emplace(NamedType::get(Float32Type::get(op->getContext()), padded));
    if (isNew) entry->second = layout.check(toExtents(padded));
    for (const Misfit& misfit : entry->second) {
      if (amongFactors && misfit.kind != Misfit::Kind::SharedMeshDimension) continue;
      add({misfit, op, toExtents(padded), amongFactors});
    }
  }

  void add(const LayoutFault& fault) {
    const auto& [kind, message, dims] = fault.misfit;
    // A dimension that follows another's rule shares its causes.
    auto ruled = [&](const Extent& dim) { return layout.rulesFor(dim.name).front().dimension; };
    const std::string first = ruled(dims.front()), second = ruled(dims.back());
    const Cause cause{kind, std::min(first, second), std::max(first, second),
                      kind == Misfit::Kind::Indivisible ? dims[0].size : 0};
    if (!causesOfOp.insert(cause).second) return;
    const auto [entry, isNew] = positions.try_emplace(cause, faults.size());
    if (isNew) {
      faults.push_back(fault);
    } else {
      ++faults[entry->second].others;
    }
  }

  const Layout& layout;
  const Padding& padding;
  DenseMap<Type, std::vector<Misfit>> misfits;
  std::map<Cause, size_t> positions;
  std::set<Cause> causesOfOp;
};

struct ValidateLayoutPass : impl::ValidateLayoutBase<ValidateLayoutPass> {
  void runOnOperation() override {
    const Layout layout = layoutOf(getOperation());
    for (const LayoutFault& fault : findLayoutFaults(getOperation(), layout)) {
      emitError(fault.op->getLoc(), fault.misfit.message);
      signalPassFailure();
    }
    for (const StrategyFault& fault : findStrategyFaults(getOperation(), layout)) {
      emitError(fault.location, fault.message);
      signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

}  // namespace

std::vector<LayoutFault> findLayoutFaults(Operation* scope, const Layout& layout,
                                          const Padding& padding) {
  FaultFinder finder(layout, padding);
  scope->walk([&](Shardable op) { finder.visit(op); });
  // No size helps a dimension that must stay whole.
  llvm::StringSet<> whole;
  for (const LayoutFault& fault : finder.faults) {
    if (fault.misfit.kind == Misfit::Kind::SplitAxis) whole.insert(fault.misfit.dimensions[0].name);
  }
  std::erase_if(finder.faults, [&](const LayoutFault& fault) {
    return fault.misfit.kind == Misfit::Kind::Indivisible &&
           whole.contains(fault.misfit.dimensions[0].name);
  });
  return std::move(finder.faults);
}

}  // namespace meshc
