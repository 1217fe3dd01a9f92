#include "passes/compile/link.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

VariableOp findForeignVariable(ProgramOp program, ProgramOp other) {
  const SymbolTable symbols(program);
  for (VariableOp variable : other.getOps<VariableOp>()) {
    auto own = symbols.lookup<VariableOp>(variable.getSymNameAttr());
    if (!own || own.getType() != variable.getType()) return variable;
  }
  return nullptr;
}

void link(ProgramOp program, ProgramOp other) {
  for (FunctionOp function : llvm::make_early_inc_range(other.getOps<FunctionOp>())) {
    function->moveBefore(program.getBody(), program.getBody()->end());
  }
}

}  // namespace meshc
