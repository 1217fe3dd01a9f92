#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_NARROWFROZENWEIGHTS
#include "passes/passes.h.inc"

namespace {

bool isOnlyRounded(ReadOp read) {
  return llvm::all_of(read->getUsers(), [](Operation* user) {
    return isa<CastOp>(user) && typeOf(user->getResult(0)).isNarrow();
  });
}

struct NarrowFrozenWeightsPass : impl::NarrowFrozenWeightsBase<NarrowFrozenWeightsPass> {
  void runOnOperation() override {
    ProgramOp program = getOperation();
    if (program.getPrecision() == Precision::f32) return markAllAnalysesPreserved();
    DenseMap<StringRef, SmallVector<ReadOp>> reads;
    program.walk([&](ReadOp read) { reads[read.getName()].push_back(read); });
    const bool trains = program.getMainFunction().getSymName() == "step";
    const Type element = floatType(&getContext(), program.getPrecision());
    for (VariableOp variable : program.getOps<VariableOp>()) {
      const SmallVector<ReadOp>& own = reads[variable.getSymName()];
      const bool isNeverSaved = variable.getBase() || (!trains && variable.isParameter());
      if (!isNeverSaved || own.empty() || !llvm::all_of(own, isOnlyRounded)) continue;
      variable.setType(NamedType::get(element, variable.getType().getDims()));
      for (ReadOp read : own) {
        read.getResult().setType(variable.getType());
        for (Operation* cast : llvm::to_vector(read->getUsers()))
          IRRewriter(cast).replaceOp(cast, read);
      }
    }
  }
};

}  // namespace
}  // namespace meshc
