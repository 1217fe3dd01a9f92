#include "passes/communicate/ring_blocks.h"

#include "ir/named/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// The entries of `x` at `ids`, which lie along a dimension of the same name.
Expr entriesAt(Expr x, Expr ids) {
  const StringAttr dim = dimsOf(ids)[0].name;
  const Dimension table{freshName(dim.getContext(), dimsOf(x), "entry"), sizeAlong(x, dim)};
  return gather(reshape(x, replace(dimsOf(x), dim, table)), ids, table.name);
}

}  // namespace

Expr ShareRun::begin(named::Builder& b) const {
  const Expr fixed = b.constant(static_cast<double>(start), b.getI32Type());
  return isEarly ? select(b(isEarly), fixed.literal(0), fixed) : fixed;
}

Expr ShareRun::end(named::Builder& b) const {
  const Expr fixed = b.constant(static_cast<double>(start + size), b.getI32Type());
  return isEarly ? select(b(isEarly), fixed.literal(static_cast<double>(start)), fixed) : fixed;
}

Expr ShareRun::indices(named::Builder& b, StringAttr dim) const {
  return b.iota({dim, size}) + begin(b);
}

Value ShareRun::filled(named::Builder& b, StringAttr dim) const {
  if (!isEarly || start == size) return {};
  return compare(Comparison::lt, indices(b, dim), end(b));
}

Expr ShareRun::contains(named::Builder& b, StringAttr dim) const {
  const Expr index = b.iota({dim, share});
  return apply<AndOp>(compare(Comparison::ge, index, begin(b)),
                      compare(Comparison::lt, index, end(b)));
}

Expr ShareRun::take(Expr x, StringAttr dim) const {
  if (!has(dimsOf(x), dim)) return x;
  return isEarly ? takeFrom(x, dim, x.b->constant(0, x.b->getI32Type()))
                 : slice(x, dim, start, size);
}

Expr ShareRun::takeFrom(Expr x, StringAttr dim, Expr owner) const {
  if (!has(dimsOf(x), dim)) return x;
  const Expr ids = indices(*x.b, dim) + owner * static_cast<double>(share);
  const Value isFilled = filled(*x.b, dim);
  return entriesAt(x, isFilled ? select(x.with(isFilled), ids, -1) : ids);
}

Expr ShareRun::put(Expr part, StringAttr dim) const {
  named::Builder& b = *part.b;
  if (isEarly) {
    const Expr ids = b.iota({dim, share}) - begin(b);
    part = entriesAt(part, select(contains(b, dim), ids, -1));
  } else if (size != share) {
    part = pad(part, {dim, share}, start);
  }
  return convert(part, b.getF32Type());
}

SmallVector<RingBlock> RingBlocks::ofOwnKeys() const {
  if (!causal) return ofKeysFrom(own);
  const MirroredOrder order(keys * ways, ways);
  const ShareRun all(keys, 0, keys), early(keys, 0, order.early),
      late(keys, order.early, order.late);
  if (!countsKeys) return {{all, all, order.earlyStart(own), true}};
  return {{all, early, order.earlyStart(own), true}, {late, late, order.lateStart(own), true}};
}

/// Late queries see all early keys. Early keys from an earlier device are also seen by the early
/// queries, and late keys from a later device by the late queries.
SmallVector<RingBlock> RingBlocks::ofKeysFrom(Expr owner) const {
  if (!causal) return {{{queries, 0, queries}, {keys, 0, keys}, owner * static_cast<double>(keys)}};
  const MirroredOrder order(keys * ways, ways);
  const Expr isEarlier = compare(Comparison::lt, owner, own);
  const ShareRun early(keys, 0, order.early), late(keys, order.early, order.late),
      either(order, isEarlier);
  return {{late, early, order.earlyStart(owner)},
          {either, either, select(isEarlier, order.earlyStart(owner), order.lateStart(owner))}};
}

}  // namespace meshc
