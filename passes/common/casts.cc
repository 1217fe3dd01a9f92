#include "passes/common/casts.h"

#include "passes/common/parameters.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

Value widenedFrom(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  return cast && typeOf(cast.getX()).isNarrow() ? cast.getX() : Value();
}

Expr narrow(Expr x, Type element) {
  if (const Value source = widenedFrom(x); source && elementOf(source) == element) {
    return x.with(source);
  }
  if (!isLayerOfParameter(x) || elementOf(x) == element) return convert(x, element);
  auto scan = cast<ScanOp>(x.value.getParentBlock()->getParentOp());
  const Value stack = scan.getOperand(cast<BlockArgument>(x.value).getArgNumber());
  const OpBuilder::InsertionGuard guard(*x.b);
  x.b->setInsertionPointAfterValue(stack);
  return x.with(scan.sliceOf(convert(x.with(stack), element)));
}

void changeResultType(Value result, Type element) {
  const Type expected = elementOf(result);
  named::Builder b(result.getDefiningOp());
  b.setInsertionPointAfterValue(result);
  result.setType(NamedType::get(element, dimsOf(result)));
  const Value restored = convert(b(result), expected);
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

bool isLayerOfParameter(Value value) {
  return isa<BlockArgument>(value) && isa<ScanOp>(value.getParentBlock()->getParentOp()) &&
         parameterBehind(value);
}

}  // namespace meshc
