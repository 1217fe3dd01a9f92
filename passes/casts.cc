#include "passes/casts.h"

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
  VariableOp parameter = stackedParameterOf(x);
  if (!parameter || elementOf(x) == element) return convert(x, element);
  const OpBuilder::InsertionGuard guard(*x.b);
  x.b->setInsertionPointAfter(parameter);
  auto scan = cast<ScanOp>(x.value.getParentBlock()->getParentOp());
  return x.with(scan.sliceOf(convert(x.with(parameter), element)));
}

VariableOp stackedParameterOf(Value value) {
  const auto slice = dyn_cast<BlockArgument>(value);
  if (!slice) return nullptr;
  auto scan = cast<ScanOp>(slice.getOwner()->getParentOp());
  if (slice.getArgNumber() < scan.getNumCarried()) return nullptr;
  return scan.getOperand(slice.getArgNumber()).getDefiningOp<VariableOp>();
}

}  // namespace meshc
