#include "mlir/IR/AttrTypeSubElements.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"
#include "passes/validate/alignment.h"
#include "passes/validate/layout_faults.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PADDIMENSIONS
#include "passes/passes.h.inc"

namespace {

struct PadDimensionsPass : impl::PadDimensionsBase<PadDimensionsPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    Padding padding = planAlignedPadding(program);
    if (padding.isEmpty()) return markAllAnalysesPreserved();
    for (const FunctionOp function : program.getOps<FunctionOp>())
      excludePadding(function, padding);
    for (const auto& [op, dim, reason] : padding.refusals) {
      emitError(op->getLoc()) << "cannot pad " << dim.name.getValue() << " exactly: " << reason;
    }
    if (!padding.refusals.empty()) return signalPassFailure();

    AttrTypeReplacer replacer;
    replacer.addReplacement([&](NamedType type) -> Type {
      return type.withDims(llvm::map_to_vector(type.getDims(), [&](Dimension dim) {
        return Dimension{dim.name, padding.paddedSize(dim)};
      }));
    });
    replacer.recursivelyReplaceElementsIn(program, false, false, true);
    program.walk([&](ScanOp scan) { scan.setSize(padding.paddedSize(scan.getDimension())); });
    for (VariableOp variable : program.getOps<VariableOp>()) {
      variable.setType(cast<NamedType>(replacer.replace(variable.getType())));
    }
  }
};

}  // namespace

int64_t waysOfAll(const RenamedDimensions& renamed, const DimensionKey& dim, const Layout& layout) {
  int64_t ways = 1;
  for (const auto& [name, size] : renamed.members(dim))
    ways = std::lcm(ways, layout.ways(layout.axesOf(name.getValue())));
  return ways;
}

Padding planPadding(Operation* scope, const Layout& layout, ArrayRef<std::string> names) {
  FunctionOp function =
      isa<FunctionOp>(scope) ? cast<FunctionOp>(scope) : cast<ProgramOp>(scope).getMainFunction();
  Padding padding;
  for (const StringAttr dim : stackDims(function)) {
    if (!layout.splittingAxesOf(dim.getValue()).empty()) padding.stacks.insert(dim);
  }
  // The size of a cache is the compiler's choice, so no user could make it divide.
  DenseSet<StringAttr> cached;
  if (function.getProgram().getDecoding()) {
    scope->walk([&](CachedAttentionOp op) { cached.insert(op.getEntriesDim().name); });
  }
  if (names.empty() && padding.stacks.empty() && cached.empty()) return padding;
  const RenamedDimensions renamed = renamedDimensions(scope);
  for (const auto* entry : renamed) {
    const DimensionKey& dim = entry->getData();
    const bool isAsked =
                   llvm::is_contained(names, dim.first.getValue()) || cached.contains(dim.first),
               isStack = padding.stacks.contains(dim.first);
    if (!isAsked && !isStack) continue;
    int64_t multiple = waysOfAll(renamed, dim, layout);
    // Fewer layers than stages are more likely a mistake than a wish.
    if (dim.second % multiple == 0 || (!isAsked && dim.second < multiple)) continue;
    if (isStack) multiple *= static_cast<int64_t>(function.getProgram().getInterleave());
    for (const auto& [name, size] : renamed.members(dim)) {
      padding.setPaddedSize({name, size}, std::max<int64_t>(padding.paddedSize({name, size}),
                                                            llvm::alignTo(size, multiple)));
    }
  }
  return padding;
}

void excludePadding(FunctionOp function, Padding& padding) {
  // Ops that this adds lie in front of the one visited, so the walk does not meet them.
  function.walk([&](Shardable op) { op.excludePadding(padding); });
}

}  // namespace meshc
