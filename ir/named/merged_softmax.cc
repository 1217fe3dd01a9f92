#include "ir/named/merged_softmax.h"

#include <cfloat>

#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {

/// Each device's result counts by its share of the softmax's denominator. The floor keeps a query
/// that sees no key anywhere from subtracting infinities.
SmallVector<Value> mergeSoftmax(LocalBuilder& b, Expr out, Expr lse, const Axes& axes) {
  if (axes.empty()) return {out, lse};
  const Expr peak = apply<MaxOp>(b.allReduce(Reduction::max, lse, axes), lse.literal(-FLT_MAX));
  const Expr weight = apply<ExpOp>(lse - peak);
  const Expr total = b.allReduce(Reduction::sum, weight, axes);
  const Expr share = select(compare(Comparison::ne, total, 0), weight / total, 0);
  return {b.allReduce(Reduction::sum, out * share, axes), peak + apply<LogOp>(total)};
}

}  // namespace meshc::named
