#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {

void ProgramOp::place(const Layout& layout) {
  setMeshAttr(MeshAttr::get(getContext(), layout.mesh));
  setLayoutAttr(LayoutAttr::get(getContext(), layout.rules));
}

FunctionOp ProgramOp::getMainFunction() { return *getOps<FunctionOp>().begin(); }

ProgramOp programAround(Operation* op) {
  auto program = dyn_cast<ProgramOp>(op);
  return program ? program : op->getParentOfType<ProgramOp>();
}

DimsRef meshOf(Operation* op) {
  const MeshAttr mesh = programAround(op).getMeshAttr();
  return mesh ? mesh.getDims() : DimsRef();
}

Layout layoutOf(Operation* op) {
  ProgramOp program = programAround(op);
  Layout layout{toExtents(meshOf(program))};
  if (const LayoutAttr rules = program.getLayoutAttr()) layout.rules = rules.getRules();
  for (const NamedAttribute entry : NamedAttrList(program.getFollowsAttr())) {
    layout.follows[entry.getName().str()] = cast<StringAttr>(entry.getValue()).str();
  }
  return layout;
}

TargetAttr targetOf(Operation* op) {
  const TargetAttr target = programAround(op).getTargetAttr();
  return target ? target : TargetAttr::getCpu(op->getContext());
}

std::vector<std::string> VariableOp::getStoredNames() {
  std::vector<std::string> names{getStoredName().str()};
  for (const int64_t size : getSizes().take_front(getItemRank())) {
    for (const std::string& name : std::exchange(names, {})) {
      for (const int64_t i : llvm::seq(size))
        names.push_back(std::string(name).replace(name.find("{}"), 2, std::to_string(i)));
    }
  }
  return names;
}

LogicalResult VariableOp::verify() {
  if (getSizes().size() != getType().getDims().size()) {
    return emitOpError("needs a size for each dimension");
  }
  if (getOf().has_value() == (getKind() == VariableKind::optimizer_state)) return success();
  return emitOpError("is of another variable exactly if it is optimizer state");
}

LogicalResult VariableOp::verifySymbolUses(SymbolTableCollection& symbolTable) {
  if (!getOf()) return success();
  auto parameter = symbolTable.lookupNearestSymbolFrom<VariableOp>(*this, getOfAttr());
  if (parameter && parameter.getKind() == VariableKind::trained) return success();
  return emitOpError("must be the state of a trained variable");
}

}  // namespace meshc::named
