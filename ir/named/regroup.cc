#include "ir/named/local_builder.h"
#include "ir/named/ops.h"

using namespace mlir;

namespace meshc::named {
namespace {

Expr resize(Expr x, StringAttr dim, int64_t size) {
  if (size <= sizeAlong(x, dim)) return slice(x, dim, 0, size);
  return pad(x, {dim, size}, 0);
}

}  // namespace

LogicalResult RegroupOp::verify() {
  const DimsRef from = dimsOf(getX()), to = dimsOf(getResult());
  const Dims old = without(from, to), renamed = without(to, from);
  if (old.size() == 1 && DimsRef(replace(from, old[0].name, renamed)) == to &&
      renamed.size() == 1) {
    return success();
  }
  return emitOpError("must rename one dimension, and keep the others");
}

ShardingRule RegroupOp::getShardingRule() { return {}; }

/// Nothing moves along the outer axes that both names have, unless padding shifts their cuts.
SmallVector<Value> RegroupOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  if (b.isIntermediate) return buildLocalByRule(b, *this, operands);
  const Dimension from = without(dimsOf(getX()), dimsOf(getResult()))[0],
                  to = without(dimsOf(getResult()), dimsOf(getX()))[0];
  Axes gathered = b.axesOf(from), sliced = b.axesOf(to);
  if (from.size == to.size) {
    const auto [first, second] = std::ranges::mismatch(gathered, sliced);
    gathered.erase(gathered.begin(), first);
    sliced.erase(sliced.begin(), second);
  }
  Expr x = b.allGather(operands[0], from.name, gathered);
  x = resize(x, from.name, b.localDim(to).size * b.layout.ways(sliced));
  return {reshape(b.ownSlice(x, from.name, sliced), b.localType(getType()).getDims())};
}

}  // namespace meshc::named
