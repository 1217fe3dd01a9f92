#include "ir/named/local_builder.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// `entries` is what a lookup of `ids` in `table` gives.
LogicalResult verifyLookup(Operation* op, Value table, Value ids, Value entries, StringAttr dim) {
  if (!has(dimsOf(table), dim) || has(dimsOf(ids), dim)) {
    return op->emitOpError() << "needs " << dim << " in the table and not in the ids";
  }
  const Dims rest = replace(dimsOf(table), dim, {});
  if (!sameSet(dimsOf(entries), unite(rest, dimsOf(ids))) || !covers(dimsOf(entries), rest) ||
      !covers(dimsOf(entries), dimsOf(ids))) {
    return op->emitOpError(
        "needs one entry for each position of the ids and the rest of the table");
  }
  return success();
}

/// Ids count from the start of this device's slice, so those of other devices fall outside it.
SmallVector<Value> buildLocalLookup(LocalBuilder& b, Operation* op, ValueRange operands,
                                    Dimension dim) {
  SmallVector<Value> local(operands);
  if (b.isSplit(dim)) local[1] = b(local[1]) - b.startOf(dim);
  return buildLocalByRule(b, op, local);
}

/// A scatter as `groups` tables of `rows` x `width`, each with `tokens` updates.
struct ScatterForm {
  explicit ScatterForm(ScatterOp op)
      : groups(common(dimsOf(op), dimsOf(op.getIds()))),
        tokens(without(dimsOf(op.getIds()), dimsOf(op))),
        width(named::replace(without(dimsOf(op), groups), op.getDimAttr(), {})),
        rows(*lookUp(dimsOf(op), op.getDimAttr())) {}

  Dims groups, tokens, width;
  Dimension rows;
};

}  // namespace

LogicalResult IotaOp::verify() {
  return dimsOf(getResult()).size() == 1 ? success() : emitOpError("must have one dimension");
}

Value IotaOp::buildElement(ElementBuilder& b) {
  return arith::IndexCastOp::create(b, b.getI32Type(), b.position(dimsOf(getResult())[0].name));
}

SmallVector<Value> IotaOp::buildLocal(LocalBuilder& b, ValueRange) {
  return {b.positions(dimsOf(getResult())[0])};
}

LogicalResult GatherOp::verify() {
  return verifyLookup(*this, getTable(), getIds(), getResult(), getDimAttr());
}

bool GatherOp::readsElsewhere(unsigned operand) { return operand == 0; }

Value GatherOp::buildElement(ElementBuilder& b) {
  const Value index = arith::IndexCastOp::create(b, b.getIndexType(), b.element(getIds()));
  return b.elementAt(getTable(), getDimAttr(), index, 0);
}

ShardingRule GatherOp::getShardingRule() {
  const Dimension dim = *lookUp(dimsOf(getTable()), getDimAttr());
  return {
      .factors = unite(dimsOf(getIds()), dimsOf(getTable())), .reduced = {dim}, .ordered = {dim}};
}

SmallVector<Value> GatherOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalLookup(b, *this, operands, *lookUp(dimsOf(getTable()), getDimAttr()));
}

void GatherOp::excludePadding(Padding& padding) {
  padding.keepIdsOut(getIdsMutable(), *lookUp(dimsOf(getTable()), getDimAttr()));
}

Value GatherOp::derivative(unsigned, Expr g) {
  const DimsRef table = dimsOf(getTable());
  if (covers(table, dimsOf(getIds()))) {
    // No entry is picked twice, so there is nothing to add up.
    const Expr positions = g.b->iota(*lookUp(table, getDimAttr()));
    const Expr picked = compare(Comparison::eq, g.with(getIds()), positions);
    return select(picked, broadcast(g, table), 0);
  }
  return ScatterOp::create(*g.b, getTable().getType(), g.value, getIds(), Value(), getDim());
}

LogicalResult ScatterOp::verify() {
  if (getBase() && getBase().getType() != getType()) {
    return emitOpError("needs a base of the result's type");
  }
  return verifyLookup(*this, getResult(), getIds(), getUpdates(), getDimAttr());
}

ShardingRule ScatterOp::getShardingRule() {
  return {.factors = unite(dimsOf(getIds()), dimsOf(getResult())),
          .reduced = without(dimsOf(getIds()), dimsOf(getResult())),
          .ordered = {*lookUp(dimsOf(getResult()), getDimAttr())}};
}

SmallVector<Value> ScatterOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalLookup(b, *this, operands, *lookUp(dimsOf(getResult()), getDimAttr()));
}

SmallVector<OpOperand*> ScatterOp::getLinearTerms(OpOperand& use) {
  if (&use == &getUpdatesMutable()) return {&use};
  return {};
}

OpOperand* ScatterOp::getAccumulator() { return getBase() ? &getBaseMutable()[0] : nullptr; }

void ScatterOp::arrangeOperands() {
  const auto [groups, tokens, width, rows] = ScatterForm(*this);
  const Dims table = join(groups, join(rows, width));
  makeDense(getIdsMutable(), join(groups, tokens));
  makeDense(getUpdatesMutable(), join(groups, join(tokens, width)));
  reorderResult(*this, table);
  if (!getBase()) getBaseMutable().assign(Builder(*this).zeros(getType()));
  if (dimsOf(getBase()) != DimsRef(table) || !isDense(getBase()))
    copyOperand(*getAccumulator(), table);
}

Work ScatterOp::getWork(int64_t) { return {Work::Kind::Loop, 0, 3 * bytesOf(getUpdates())}; }

Call ScatterOp::getCall(Alignments) {
  const auto [groups, tokens, width, rows] = ScatterForm(*this);
  return {.kernel = "scatter",
          .shape = {{"groups", numElements(groups)},
                    {"tokens", numElements(tokens)},
                    {"rows", rows.size},
                    {"width", numElements(width)}},
          .arguments = {Pointer{getIds()}, Pointer{getUpdates()}, Pointer{getResult()}}};
}

}  // namespace meshc::named
