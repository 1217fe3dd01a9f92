// The ops with which a step trains only the rows of a table that it looks up.

#include "ir/named/local_builder.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace meshc::named {
namespace {

LogicalResult verifyTableRows(Operation* op, Value table, Value ids, Value rows) {
  if (dimsOf(ids).size() == 1 && !dimsOf(table).empty() &&
      DimsRef(join(dimsOf(ids), dimsOf(table).drop_front())) == dimsOf(rows)) {
    return success();
  }
  return op->emitOpError("needs a list of ids, and a row of the table for each");
}

/// Those of other devices' rows fall outside this device's slice.
Value idsInSlice(LocalBuilder& b, Value ids, Dimension rows) {
  return b.isSplit(rows) ? (b(ids) - b.startOf(rows)).value : ids;
}

int64_t entriesOfAll(ValueRange tensors) {
  int64_t entries = 0;
  for (const Value tensor : tensors) entries += typeOf(tensor).getNumElements();
  return entries;
}

/// All parts of `x`, in any order. Microbatches cannot exchange, so each adds its part to zeros.
Value allPartsOf(LocalBuilder& b, Value x, DimsRef whole) {
  for (const Dimension dim : whole) {
    const Axes axes = b.axesOf(dim);
    if (axes.empty() || !b.isIntermediate) {
      x = b.allGather(x, dim.name, axes);
      continue;
    }
    const Dimension member{freshName(b.getContext(), dimsOf(x), "member"), b.layout.ways(axes)};
    const Expr isOwn = compare(Comparison::eq, b.iota(member), b.deviceIndex(axes));
    x = b.allReduce(Reduction::sum, select(isOwn, b(x), 0), axes);
  }
  return x;
}

}  // namespace

LogicalResult SortOp::verify() {
  if (dimsOf(*this).size() == 1 && getType().getNumElements() <= entriesOfAll(getIds()))
    return success();
  return emitOpError("must give a list of no more entries than it takes");
}

ShardingRule SortOp::getShardingRule() {
  return {.factors = Dims(dimsOf(*this)), .whole = Dims(dimsOf(*this))};
}

SmallVector<Value> SortOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  SmallVector<Value> whole;
  for (const auto [local, global] : llvm::zip(operands, getIds()))
    whole.push_back(allPartsOf(b, local, dimsOf(global)));
  return {SortOp::create(b, getType(), whole, Value())};
}

void SortOp::excludePadding(Padding& padding) {
  padding.refuse(*this, dimsOf(*this), "a sort works along it");
  for (OpOperand& ids : getIdsMutable()) padding.fill(ids, dimsOf(ids.get()), INT32_MAX);
}

void SortOp::arrangeOperands() {
  if (getScratch()) return;
  Builder b(*this);
  const StringAttr name = dimsOf(*this)[0].name;
  const int64_t entries = entriesOfAll(getIds());
  SmallVector<Value> lists;
  for (OpOperand& ids : getIdsMutable()) {
    makeDense(ids, dimsOf(ids.get()));
    lists.push_back(reshape(b(ids.get()), Dimension{name, typeOf(ids.get()).getNumElements()}));
  }
  if (lists.size() > 1)
    getIdsMutable().assign(ConcatOp::create(b, resized(*this, {name, entries}), lists, name));
  const auto keys = NamedType::get(b.getI64Type(), Dimension{name, 2 * entries});
  getScratchMutable().assign(ScratchOp::create(b, keys));
}

Work SortOp::getWork(int64_t) {
  const auto entries = static_cast<double>(entriesOfAll(getIds()));
  return {Work::Kind::Loop, entries * std::log2(entries), bytesOf(getOperation())};
}

Call SortOp::getCall(Alignments) {
  return {.kernel = "sort",
          .shape = {{"count", entriesOfAll(getIds())}, {"kept", getType().getNumElements()}},
          .arguments = {Pointer{getIds()[0]}, Pointer{getResult()}, Pointer{getScratch()}}};
}

LogicalResult ReadRowsOp::verify() {
  return verifyTableRows(*this, getTable(), getIds(), getResult());
}

Value ReadRowsOp::derivative(unsigned, Expr) { return {}; }

bool ReadRowsOp::readsElsewhere(unsigned operand) { return operand == 0; }

Value ReadRowsOp::buildElement(ElementBuilder& b) {
  const Value index = arith::IndexCastOp::create(b, b.getIndexType(), b.element(getIds()));
  return b.elementAt(getTable(), dimsOf(getTable())[0].name, index, 0);
}

ShardingRule ReadRowsOp::getShardingRule() {
  const Dimension rows = dimsOf(getTable())[0];
  return {.factors = join(dimsOf(getIds()), dimsOf(getTable())),
          .reduced = getOnlyOwn() ? Dims() : Dims{rows},
          .ordered = {rows}};
}

SmallVector<Value> ReadRowsOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalByRule(b, *this,
                          {operands[0], idsInSlice(b, operands[1], dimsOf(getTable())[0])});
}

void ReadRowsOp::excludePadding(Padding& padding) {
  padding.keepIdsOut(getIdsMutable(), dimsOf(getTable())[0]);
}

LogicalResult WriteRowsOp::verify() {
  return verifyTableRows(*this, getTable(), getIds(), getRows());
}

ShardingRule WriteRowsOp::getShardingRule() {
  return {.factors = join(dimsOf(getIds()), dimsOf(getTable())),
          .whole = Dims(dimsOf(getIds())),
          .ordered = {dimsOf(getTable())[0]}};
}

SmallVector<Value> WriteRowsOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalByRule(
      b, *this, {operands[0], idsInSlice(b, operands[1], dimsOf(getTable())[0]), operands[2]});
}

void WriteRowsOp::excludePadding(Padding& padding) {
  padding.refuse(*this, dimsOf(getIds()), "it counts the rows that a step looks up");
  padding.keepIdsOut(getIdsMutable(), dimsOf(getTable())[0]);
  padding.fill(getRowsMutable(), dimsOf(getRows()), 0);
}

OpOperand* WriteRowsOp::getAccumulator() { return &getTableMutable(); }

void WriteRowsOp::arrangeOperands() {
  for (OpOperand& operand : (*this)->getOpOperands()) makeDense(operand, dimsOf(operand.get()));
}

Work WriteRowsOp::getWork(int64_t) { return {Work::Kind::Loop, 0, 2 * bytesOf(getRows())}; }

Call WriteRowsOp::getCall(Alignments) {
  return {.kernel = "write_rows",
          .shape = {{"count", dimsOf(getIds())[0].size},
                    {"rows", dimsOf(getTable())[0].size},
                    {"width", numElements(dimsOf(getTable()).drop_front())}},
          .arguments = {Pointer{getIds()}, Pointer{getRows()}, Pointer{getResult()}}};
}

}  // namespace meshc::named
