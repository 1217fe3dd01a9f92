#include "ir/dsl/initial_weights.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace meshc::named;

namespace meshc {

Tensor Model::with_initial_weights(const std::function<Tensor()>& block, Where where) {
  const llvm::SaveAndRestore inside(Recorder::at(where).usesInitialWeights, true);
  return block();
}

void markAsCopy(Recorder& r, ReadOp read) {
  VariableOp copy = read.lookUpVariable(*r.symbols);
  VariableOp original;
  ReadOp originalRead;
  auto search = [&](auto& declared) {
    for (auto& earlier : declared) {
      if (earlier.variable.getStoredName() == copy.getStoredName() && !earlier.variable.getCopy() &&
          earlier.variable.getType() == copy.getType() &&
          earlier.variable.getStoredShape() == copy.getStoredShape()) {
        original = earlier.variable;
        originalRead = earlier.read;
      }
    }
  };
  search(r.parameters);
  search(r.states);
  if (!original) {
    r.fail(
        "there is no earlier parameter '{0}' of the shape {1} to copy; declare it before "
        "with_initial_weights",
        copy.getStoredName(), r.describe(dimsOf(read)));
  }
  copy.setBase(true);
  copy.setCopy(true);
  copy.setInitial(original.getInitial());
  copy.setA(original.getA());
  copy.setB(original.getB());
  r.copies.push_back({read, originalRead});
}

void shareFrozenOriginals(Recorder& r) {
  if (const mlir::DictionaryAttr lora = r.program.getLoraAttr(); lora && !r.copies.empty())
    r.program.setLoraAttr(withEntry(lora, "reads_base_alone", r.b.getUnitAttr()));
  for (auto [read, original] : std::exchange(r.copies, {})) {
    if (!original.lookUpVariable(*r.symbols).getBase()) continue;
    const VariableOp copy = read.lookUpVariable(*r.symbols);
    read.replaceAllUsesWith(original.getResult());
    read.erase();
    r.symbols->erase(copy);
  }
}

}  // namespace meshc
