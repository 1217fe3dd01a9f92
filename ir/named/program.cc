#include "ir/layout/syntax.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"

using namespace mlir;

namespace meshc::named {
namespace {

LogicalResult verifySizes(Operation* op, ArrayRef<int64_t> sizes) {
  if (sizes.size() == dimsOf(op->getResult(0)).size()) return success();
  return op->emitOpError("needs a size for each dimension");
}

}  // namespace

Layout ProgramOp::parseLayout() {
  Layout result{parseMesh(getMesh()), parseRules(getLayout()), {}};
  if (const DictionaryAttr follows = getFollowsAttr()) {
    for (const NamedAttribute entry : follows) {
      result.follows[entry.getName().str()] = cast<StringAttr>(entry.getValue()).str();
    }
  }
  return result;
}

Layout ProgramOp::parseLayoutWithMicrobatches() {
  Layout layout = parseLayout();
  layout.mesh.push_back({kMicrobatchAxis, static_cast<int64_t>(getMicrobatches())});
  return layout;
}

LogicalResult ProgramOp::verify() {
  try {
    parseLayout();
  } catch (const SyntaxError& error) {
    return emitOpError(error.what());
  }
  return success();
}

LogicalResult InputOp::verify() { return verifySizes(*this, getSizes()); }

LogicalResult VariableOp::verify() { return verifySizes(*this, getSizes()); }

LogicalResult GradientsOp::verify() {
  if (!dimsOf(getLoss()).empty()) return emitOpError("needs a scalar loss");
  if (llvm::equal(getValues().getTypes(), getResultTypes())) return success();
  return emitOpError("needs each gradient in the type of its value");
}

LogicalResult AssignOp::verify() {
  return getVariable().getDefiningOp<VariableOp>() ? success() : emitOpError("needs a variable");
}

void AssignOp::excludePadding(Padding& padding) {
  padding.fill(getValueMutable(), dimsOf(getValue()), 0);
}

}  // namespace meshc::named
