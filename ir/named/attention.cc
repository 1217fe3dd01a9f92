#include "ir/named/halo.h"
#include "ir/named/merged_softmax.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"

using namespace mlir;

namespace meshc::named {
namespace {

template <class Op>
StringAttr keysOfOperands(Op op) {
  return op.getRing() ? op.getQueryDimAttr() : op.getKeyDimAttr();
}

/// The dimensions of either attention op, by their part in it.
struct Roles {
  template <class Op>
  explicit Roles(Op op)
      : query(*lookUp(dimsOf(op.getQ()), op.getQueryDimAttr())),
        key(*lookUp(dimsOf(op.getK()), keysOfOperands(op))),
        depth(*lookUp(dimsOf(op.getQ()), op.getDepthDimAttr())),
        value(*lookUp(dimsOf(op.getV()), op.getValueDimAttr())),
        rows(without(dimsOf(op.getQ()), depth)),
        scores(join(rows, key)) {}

  Dimension query, key, depth, value;
  Dims rows, scores;
};

template <class Op>
LogicalResult verifyAttention(Op op, Value out, Value lse) {
  const DimsRef q = dimsOf(op.getQ()), k = dimsOf(op.getK()), v = dimsOf(op.getV());
  if (!has(q, op.getQueryDimAttr()) || !has(q, op.getDepthDimAttr()) ||
      !has(k, keysOfOperands(op)) || !has(v, op.getValueDimAttr()) || has(q, op.getKeyDimAttr())) {
    return op.emitOpError("names a dimension that its operands lack, or keys in its queries");
  }
  const Roles roles(op);
  const Dims batch = without(roles.rows, roles.query);
  auto isBatchOf = [&](DimsRef dims, DimsRef own) {
    return covers(dims, own) && covers(batch, without(dims, own));
  };
  auto fitsScores = [&](Value operand) {
    if (!operand) return true;
    return op.getRing() ? covers(roles.rows, replace(dimsOf(operand), op.getKeyDimAttr(), {}))
                        : covers(roles.scores, dimsOf(operand));
  };
  auto fitsRows = [&](Value operand) { return !operand || covers(roles.rows, dimsOf(operand)); };
  if (op.getLastKey() && (!op.getFirstKey() || op.getCausal())) {
    return op.emitOpError("takes a last key only beside a first key, and unless it is causal");
  }
  if (op.getRing() && (op.getBias() || op.getQueryStart() || op.getKeyStart())) {
    return op.emitOpError("takes no bias or start in a ring");
  }
  if (!op.getHalo().empty() && (op.getHalo().size() != 2 || !op.getRing() || !op.getFirstKey())) {
    return op.emitOpError("takes a halo of two sides, for split keys and a window");
  }
  if (!isBatchOf(k, {roles.key, roles.depth}) || !isBatchOf(v, {roles.key, roles.value}) ||
      !fitsScores(op.getMask()) || !fitsScores(op.getBias()) || !fitsRows(op.getFirstKey()) ||
      !fitsRows(op.getLastKey())) {
    return op.emitOpError("has an operand that does not broadcast to its queries");
  }
  if (!sameSet(dimsOf(out), join(roles.rows, roles.value)) || !sameSet(dimsOf(lse), roles.rows)) {
    return op.emitOpError("needs a value and a logsumexp for each query");
  }
  if ((op.getDropout().convertToFloat() > 0) != (op.getRandomKey() && op.getRandomRows())) {
    return op.emitOpError("takes random operands exactly when it has dropout");
  }
  return success();
}

template <class Op>
ShardingRule attentionRule(Op op) {
  const Roles roles(op);
  ShardingRule rule{.factors = unite(join(roles.scores, roles.depth), roles.value),
                    .reduced = {roles.key},
                    .ordered = {roles.query, roles.key}};
  if (const ArrayRef<int64_t> halo = op.getHalo(); !halo.empty())
    rule.add({roles.key, roles.query, 1, halo[0] + 1 + halo[1], halo[0]});
  return rule;
}

/// Gives `local` the keys of its halo too, and hides those past the sequence's ends.
template <class Op>
void attendToHalo(LocalBuilder& b, Op local, const WindowFactor& window) {
  const OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(local);
  Halo halo(b, window);
  const HaloBlock k = halo.around(local.getK()), v = halo.around(local.getV());
  const Dimension keys{local.getKeyDimAttr(), sizeAlong(k.entries, window.read.name)};
  auto alongKeys = [&](Value x) { return replace(dimsOf(x), window.read.name, keys); };
  local.getKMutable().assign(reshape(b(k.entries), alongKeys(k.entries)));
  local.getVMutable().assign(reshape(b(v.entries), alongKeys(v.entries)));
  for (Value gradient : local->getResults().drop_front()) {
    if (isa<AttentionGradientOp>(local))
      gradient.setType(typeOf(gradient).withDims(alongKeys(gradient)));
  }
  const Expr start = b.startOf(window.read), keyStart = start + k.starts[0];
  local.getQueryStartMutable().assign(start);
  local.getKeyStartMutable().assign(keyStart);
  local.getFirstKeyMutable().assign(apply<MaxOp>(b(local.getFirstKey()), start.literal(0)));
  if (const Value last = local.getLastKey())
    local.getLastKeyMutable().assign(apply<MinOp>(b(last), start.literal(window.read.size - 1)));
  if (const Value mask = local.getMask(); mask && has(dimsOf(mask), keys.name))
    local.getMaskMutable().assign(entriesAt(b(mask), b.iota(keys) + keyStart));
  local.setRing(false);
  local.removeHaloAttr();
}

/// The op on this device's queries and keys, at their global positions. A split depth is gathered:
/// the alternative is to store and reduce every score.
template <class Op>
Op buildLocalAttention(LocalBuilder& b, Op global, ValueRange operands) {
  const Roles roles(global);
  const Dims depths = unite(roles.depth, roles.value);
  SmallVector<Value> whole(operands);
  for (Value& operand : whole) {
    for (const Dimension dim : common(depths, dimsOf(operand))) {
      operand = b.allGather(operand, dim.name, b.axesOf(dim));
    }
  }
  const bool usesPositions =
      !global.getRing() && (global.getCausal() || global.getRandomKey() || global.getFirstKey());
  auto local = cast<Op>(b.cloneLocally(global, whole));
  // A microbatch may have a start of its own already.
  auto startOf = [&](Dimension dim, Value given) -> Value {
    if (!usesPositions || !b.isSplit(dim)) return given;
    const OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(local);
    return given ? b(given) + b.startOf(dim) : b.startOf(dim);
  };
  const Value queryStart = startOf(roles.query, local.getQueryStart()),
              keyStart = startOf(roles.key, local.getKeyStart());
  if (queryStart) local.getQueryStartMutable().assign(queryStart);
  if (keyStart) local.getKeyStartMutable().assign(keyStart);
  for (Value result : local->getResults()) {
    for (const Dimension dim : depths) result.setType(resized(result, dim));
  }
  for (const WindowFactor& window : attentionRule(global).windows) attendToHalo(b, local, window);
  return local;
}

Expr ownDepth(LocalBuilder& b, Value x, const Roles& roles) {
  for (const Dimension dim : common(unite(roles.depth, roles.value), dimsOf(x))) {
    x = b.ownSlice(x, dim.name, b.axesOf(dim));
  }
  return b(x);
}

template <class Op>
void hidePadding(Padding& padding, Op op, DimsRef summed) {
  for (OpOperand& operand : op->getOpOperands()) {
    if (typeOf(operand.get()).isFloat()) padding.fill(operand, summed, 0);
  }
  const Dimension key = Roles(op).key;
  if (!padding.pads(key)) return;
  Builder b(op);
  const Expr visible = Padding::isTrueEntry(b, key);
  op.getMaskMutable().assign(op.getMask() ? apply<AndOp>(b(op.getMask()), visible) : visible);
}

}  // namespace

LogicalResult AttentionOp::verify() { return verifyAttention(*this, getOut(), getLse()); }

ShardingRule AttentionOp::getShardingRule() { return attentionRule(*this); }

void AttentionOp::excludePadding(Padding& padding) {
  const Roles roles(*this);
  hidePadding(padding, *this, {roles.key, roles.depth});
}

SmallVector<Value> AttentionOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const Roles roles(*this);
  AttentionOp local = buildLocalAttention(b, *this, operands);
  return mergeSoftmax(b, ownDepth(b, local.getOut(), roles), b(local.getLse()),
                      getRing() ? Axes() : b.axesOfAll(roles.key));
}

/// All operands build the same gradient op, which CSE then shares.
Value AttentionOp::derivative(unsigned operand, Expr g) {
  SmallVector<Type> types{getQ().getType(), getK().getType(), getV().getType()};
  if (getBias()) types.push_back(getBias().getType());
  auto gradient = AttentionGradientOp::create(
      *g.b, types, g.value, getOut(), getLse(), getQ(), getK(), getV(), getMask(), getBias(),
      getRandomKey(), getRandomRows(), getQueryStart(), getKeyStart(), getFirstKey(), getLastKey(),
      Value(), getQueryDim(), getKeyDim(), getDepthDim(), getValueDim(), getScale(), getCausal(),
      getDropout(), getRandomId());
  return gradient->getResult(std::min(operand, 3U));
}

LogicalResult AttentionGradientOp::verify() {
  auto matches = [](Value gradient, Value operand) {
    return operand && sameSet(dimsOf(gradient), dimsOf(operand));
  };
  if (!matches(getDQ(), getQ()) || !matches(getDK(), getK()) || !matches(getDV(), getV()) ||
      (getDBias() && !matches(getDBias(), getBias())) || !matches(getDOut(), getOut())) {
    return emitOpError("needs each gradient in the shape of its operand");
  }
  return verifyAttention(*this, getDOut(), getLse());
}

LogicalResult PackedAttentionGradientOp::verify() {
  if (typeOf(getDQkv()).getBytes() !=
      typeOf(getQ()).getBytes() + typeOf(getK()).getBytes() + typeOf(getV()).getBytes()) {
    return emitOpError("needs a result as large as q, k and v together");
  }
  return verifyAttention(*this, getDOut(), getLse());
}

LogicalResult AttentionGradientOp::canonicalize(AttentionGradientOp op, PatternRewriter& rewriter) {
  if (!op.getDBias() || !op.getDBias().use_empty()) return failure();
  auto narrower =
      AttentionGradientOp::create(rewriter, op.getLoc(), TypeRange(op->getResults().drop_back()),
                                  op->getOperands(), op.getProperties());
  rewriter.replaceOp(op, {narrower.getDQ(), narrower.getDK(), narrower.getDV(), op.getBias()});
  return success();
}

ShardingRule AttentionGradientOp::getShardingRule() { return attentionRule(*this); }

void AttentionGradientOp::excludePadding(Padding& padding) {
  hidePadding(padding, *this, getShardingRule().factors);
}

SmallVector<Value> AttentionGradientOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const Roles roles(*this);
  Operation* local = buildLocalAttention(b, *this, operands);
  return llvm::map_to_vector(local->getResults(), [&](Value partial) {
    if (!getHalo().empty() && has(dimsOf(partial), getKeyDimAttr())) {
      const Dimension held{getQueryDimAttr(), sizeAlong(partial, getKeyDimAttr())};
      const Value entries = reshape(b(partial), replace(dimsOf(partial), getKeyDimAttr(), held));
      partial = Halo(b, getShardingRule().windows).sendBack(entries);
    }
    const Axes summed = b.axesOfAll(without(roles.scores, dimsOf(partial)));
    return b.allReduce(Reduction::sum, ownDepth(b, partial, roles), summed).value;
  });
}

}  // namespace meshc::named
