#include "passes/validate/pad_dimensions.h"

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

/// For each padded dimension, a list of its name, its size and its padded size.
constexpr llvm::StringLiteral kPinnedPadding = "pinned_padding";

Padding paddingOf(ProgramOp program) {
  const auto names =
      llvm::to_vector_of<std::string>(program.getPadded()->getAsValueRange<StringAttr>());
  return planPadding(program, program.parseLayout(), names);
}

struct PadDimensionsPass : impl::PadDimensionsBase<PadDimensionsPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (!program.getPadded()) return markAllAnalysesPreserved();
    Padding padding = paddingOf(program);
    if (const Attribute pinned = program->removeDiscardableAttr(kPinnedPadding)) {
      for (const ArrayAttr entry : cast<ArrayAttr>(pinned).getAsRange<ArrayAttr>()) {
        padding.setPaddedSize({cast<StringAttr>(entry[0]), cast<IntegerAttr>(entry[1]).getInt()},
                              cast<IntegerAttr>(entry[2]).getInt());
      }
    }
    excludePadding(program, padding);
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
  }
};

}  // namespace

void pinPadding(ProgramOp program) {
  if (!program.getPadded()) return;
  const Padding padding = paddingOf(program);
  mlir::Builder b(program);
  SetVector<Attribute> entries;
  program.walk([&](Operation* op) {
    for (const Value result : op->getResults()) {
      for (const Dimension dim : dimsOf(result)) {
        if (!padding.pads(dim)) continue;
        entries.insert(b.getArrayAttr({dim.name, b.getI64IntegerAttr(dim.size),
                                       b.getI64IntegerAttr(padding.paddedSize(dim))}));
      }
    }
  });
  program->setDiscardableAttr(kPinnedPadding, b.getArrayAttr(entries.getArrayRef()));
}

Padding planPadding(ProgramOp program, const Layout& layout, ArrayRef<std::string> names) {
  using Key = std::pair<StringAttr, int64_t>;
  llvm::EquivalenceClasses<Key> renamed;
  program.walk([&](Operation* op) {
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

void excludePadding(ProgramOp program, Padding& padding) {
  // Ops that this adds lie in front of the one visited, so the walk does not meet them.
  program.walk([&](Shardable op) { op.excludePadding(padding); });
}

}  // namespace meshc
