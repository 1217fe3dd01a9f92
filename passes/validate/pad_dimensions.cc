
#include "llvm/ADT/EquivalenceClasses.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "passes/passes.h"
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
    if (!program.getPadded()) return markAllAnalysesPreserved();
    Padding padding = planPadding(
        program, layoutOf(program),
        llvm::to_vector_of<std::string>(program.getPadded()->getAsValueRange<StringAttr>()));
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
    for (VariableOp variable : program.getOps<VariableOp>()) {
      variable.setType(cast<NamedType>(replacer.replace(variable.getType())));
    }
  }
};

}  // namespace

Padding planPadding(Operation* scope, const Layout& layout, ArrayRef<std::string> names) {
  using Key = std::pair<StringAttr, int64_t>;
  llvm::EquivalenceClasses<Key> renamed;
  scope->walk([&](Operation* op) {
    for (const Value result : op->getResults()) {
      for (const Dimension dim : dimsOf(result)) renamed.insert({dim.name, dim.size});
    }
    if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      for (const auto& [from, to] : reshape.getRenamedDims()) {
        renamed.unionSets({from.name, from.size}, {to.name, to.size});
      }
    }
  });

  Padding padding;
  for (const auto* entry : renamed) {
    if (!entry->isLeader()) continue;
    int64_t multiple = 1;
    bool wanted = false;
    for (const auto& [name, size] : renamed.members(*entry)) {
      multiple = std::lcm(multiple, layout.ways(layout.axesOf(name.getValue())));
      wanted |= llvm::is_contained(names, name.getValue());
    }
    for (const auto& [name, size] : renamed.members(*entry)) {
      if (wanted) padding.setPaddedSize({name, size}, llvm::alignTo(size, multiple));
    }
  }
  return padding;
}

void excludePadding(FunctionOp function, Padding& padding) {
  // Ops that this adds lie in front of the one visited, so the walk does not meet them.
  function.walk([&](Shardable op) { op.excludePadding(padding); });
}

}  // namespace meshc
