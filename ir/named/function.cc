#include "ir/named/ops.h"
#include "ir/named/padding.h"

using namespace mlir;

namespace meshc::named {
namespace {

bool isWholeOrRows(NamedType part, NamedType whole) {
  const DimsRef own = part.getDims(), all = whole.getDims();
  return part == whole || (!own.empty() && !all.empty() && own[0].name != all[0].name &&
                           part == whole.withDims(replace(all, all[0].name, own[0])));
}

}  // namespace

ProgramOp FunctionOp::getProgram() { return cast<ProgramOp>((*this)->getParentOp()); }

UpdateOp FunctionOp::getUpdate() {
  const auto updates = getOps<UpdateOp>();
  return updates.empty() ? nullptr : *updates.begin();
}

Layout FunctionOp::getLayoutWithMicrobatches() {
  Layout layout = layoutOf(*this);
  layout.mesh.push_back({kMicrobatchAxis, static_cast<int64_t>(getMicrobatches())});
  return layout;
}

LogicalResult FunctionOp::verifyRegions() {
  DenseSet<Attribute> read;
  for (ReadOp op : getOps<ReadOp>()) {
    if (!read.insert(op.getNameAttr()).second) return op.emitOpError("repeats an earlier read");
  }
  return llvm::range_size(getOps<UpdateOp>()) <= 1 ? success() : emitOpError("has two updates");
}

LogicalResult InputOp::verify() {
  if (getSizes().size() == getType().getDims().size()) return success();
  return emitOpError("needs a size for each dimension");
}

VariableOp ReadOp::lookUpVariable() {
  return programAround(*this).lookupSymbol<VariableOp>(getNameAttr());
}

VariableOp ReadOp::lookUpVariable(const SymbolTable& symbols) {
  return symbols.lookup<VariableOp>(getNameAttr().getAttr());
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection& symbolTable) {
  auto variable = symbolTable.lookupNearestSymbolFrom<VariableOp>(*this, getNameAttr());
  if (!variable || variable.getType() != getType()) {
    return emitOpError("needs a variable of its type");
  }
  for (OpOperand& use : getResult().getUses()) {
    if (isa<AssignOp>(use.getOwner()) && use.getOperandNumber() == 0 &&
        variable.getKind() == VariableKind::frozen) {
      return use.getOwner()->emitOpError("cannot change a frozen variable");
    }
  }
  return success();
}

LogicalResult GradientsOp::verify() {
  if (!dimsOf(getLoss()).empty()) return emitOpError("needs a scalar loss");
  if (llvm::equal(getValues().getTypes(), getResultTypes())) return success();
  return emitOpError("needs each gradient in the type of its value");
}

LogicalResult CustomGradientOp::verifyRegions() {
  auto end = dyn_cast<CotangentsOp>(getBody()->getTerminator());
  if (end && llvm::equal(getBody()->getArgumentTypes(), (*this)->getResultTypes()) &&
      llvm::equal(end.getValues().getTypes(), getInputs().getTypes())) {
    return success();
  }
  return emitOpError("must take the cotangent of its result, and give one for each input");
}

LogicalResult UpdateOp::verifyRegions() {
  if (getParameters().size() == getGradients().size() &&
      llvm::equal(getBody()->getArgumentTypes(), getGradients().getTypes())) {
    return success();
  }
  return emitOpError("needs a parameter and an argument for each gradient");
}

LogicalResult UpdateOp::verifySymbolUses(SymbolTableCollection& symbolTable) {
  for (const auto [name, gradient] :
       llvm::zip(getParameters().getAsRange<FlatSymbolRefAttr>(), getGradients())) {
    auto variable = symbolTable.lookupNearestSymbolFrom<VariableOp>(*this, name);
    if (!variable || variable.getKind() != VariableKind::trained ||
        !isWholeOrRows(typeOf(gradient), variable.getType())) {
      return emitOpError() << "needs " << name
                           << " to be a trained variable of its gradient's type";
    }
  }
  return success();
}

LogicalResult AssignOp::verify() {
  return getVariable().getDefiningOp<ReadOp>() ? success() : emitOpError("needs a variable");
}

void AssignOp::excludePadding(Padding& padding) {
  padding.fill(getValueMutable(), dimsOf(getValue()), 0);
}

}  // namespace meshc::named
