#include "ir/named/local_builder.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// Either op, as y[row] = x[row] table[ids[row]]. The inputs and outputs are in the table's order.
struct Routing {
  explicit Routing(RoutedProductOp op)
      : Routing(op.getX(), op.getResult(), op.getTable(), op.getIds(), op.getDimAttr()) {}
  explicit Routing(RoutedOuterProductOp op)
      : Routing(op.getX(), op.getY(), op.getResult(), op.getIds(), op.getDimAttr()) {}
  Routing(Value x, Value y, Value table, Value ids, StringAttr dim)
      : x(x),
        y(y),
        table(table),
        ids(ids),
        rows(dimsOf(ids)),
        inputs(common(dimsOf(table), dimsOf(x))),
        outputs(common(dimsOf(table), dimsOf(y))),
        experts(*lookUp(dimsOf(table), dim)) {}

  Dims factors() const { return join(rows, dimsOf(table)); }

  std::optional<MatrixStrides> tableStrides() const {
    return asMatrices(table, experts, inputs, outputs);
  }

  Value x, y, table, ids;
  Dims rows, inputs, outputs;
  Dimension experts;
};

template <class Op>
LogicalResult verifyRouting(Op op, Value table) {
  if (!has(dimsOf(table), op.getDimAttr()))
    return op.emitOpError("needs its dimension in the table");
  const Routing r(op);
  const Dims parts = join(r.experts, join(r.inputs, r.outputs));
  if (sameSet(dimsOf(r.x), join(r.rows, r.inputs)) &&
      sameSet(dimsOf(r.y), join(r.rows, r.outputs)) && parts.size() == dimsOf(table).size() &&
      covers(parts, dimsOf(table)) && common(r.rows, parts).empty()) {
    return success();
  }
  return op.emitOpError(
      "needs a row on both sides for each id, and a matrix between them in the table");
}

/// Ids count from the start of this device's experts, so those of other devices fall outside.
template <class Op>
Value buildLocalRouting(LocalBuilder& b, Op op, ValueRange operands, DimsRef summed) {
  const Dimension experts = Routing(op).experts;
  SmallVector<Value> own(operands);
  if (b.isSplit(experts)) own[2] = b(own[2]) - b.startOf(experts);
  auto local = cast<Op>(b.cloneLocally(op, own));
  if (b.isSplit(experts)) local.setWays(b.layout.ways(b.axesOf(experts)));
  return b.allReduce(Reduction::sum, local.getResult(), b.axesOfAll(summed));
}

template <class Op>
void routePastPadding(Padding& padding, Op op, DimsRef summed) {
  for (OpOperand& factor : op->getOpOperands().take_front(2)) padding.fill(factor, summed, 0);
  padding.keepIdsOut(op.getIdsMutable(), Routing(op).experts);
}

/// The kernels sort the rows by id: they need room for their order, and for both sides in it.
template <class Op>
void addScratch(Op op) {
  if (!op.getScratch().empty()) return;
  const Routing r(op);
  Builder b(op);
  const Dimension order{b.getStringAttr("order"), numElements(r.rows) + r.experts.size + 1};
  const std::array<Type, 3> types{NamedType::get(b.getI32Type(), order), r.x.getType(),
                                  r.y.getType()};
  for (const Type type : types)
    op.getScratchMutable().append(ScratchOp::create(b, type).getResult());
}

/// As if the rows spread evenly over the experts.
template <class Op>
Work routingWork(Op op, int64_t tile) {
  const Routing r(op);
  const auto ways = static_cast<double>(op.getWays()),
             experts = static_cast<double>(r.experts.size);
  const double rows = (entriesOf(r.rows) / ways) + (experts * static_cast<double>(tile - 1) / 2);
  const double sorted = 2 * bytesOf(ValueRange{r.x, r.y}) / ways;
  return {Work::Kind::Product, 2 * rows * entriesOf(r.inputs) * entriesOf(r.outputs),
          sorted + bytesOf(ValueRange{r.y, r.table}), typeOf(r.x).isNarrow()};
}

template <class Op>
Call routingCall(Op op, StringRef kernel, Alignments alignmentOf) {
  const Routing r(op);
  const MatrixStrides strides = r.tableStrides().value_or(MatrixStrides());
  Call call{.kernel = kernel,
            .shape = {{"rows", numElements(r.rows)},
                      {"experts", r.experts.size},
                      {"inputs", numElements(r.inputs)},
                      {"outputs", numElements(r.outputs)},
                      {"table", fieldsOf(strides, alignmentOf(r.table))},
                      {"operands", precisionOf(r.x)},
                      {"result", precisionOf(op.getResult())}}};
  for (const Value tensor : {r.ids, r.x, r.table, r.y})
    call.arguments.emplace_back(Pointer{tensor});
  for (const Value tensor : op.getScratch()) call.arguments.emplace_back(Pointer{tensor});
  return call;
}

}  // namespace

LogicalResult RoutedProductOp::verify() { return verifyRouting(*this, getTable()); }

ShardingRule RoutedProductOp::getShardingRule() {
  const Routing r(*this);
  return {.factors = r.factors(), .reduced = join(r.inputs, r.experts), .ordered = {r.experts}};
}

SmallVector<Value> RoutedProductOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const Routing r(*this);
  return {buildLocalRouting(b, *this, operands,
                            getKeepsResult() ? r.inputs : join(r.inputs, r.experts))};
}

void RoutedProductOp::excludePadding(Padding& padding) {
  routePastPadding(padding, *this, Routing(*this).inputs);
}

Value RoutedProductOp::derivative(unsigned operand, Expr g) {
  if (operand == 1) {
    return RoutedOuterProductOp::create(*g.b, getTable().getType(), getX(), g.value, getIds(),
                                        ValueRange(), getDim());
  }
  return RoutedProductOp::create(*g.b, getX().getType(), g.value, getTable(), getIds(),
                                 ValueRange(), getDim(), getKeepsCotangent());
}

SmallVector<OpOperand*> RoutedProductOp::getMultiplicands() {
  return {&getXMutable(), &getTableMutable()};
}

ValueRange RoutedProductOp::getRoundedResults() { return getOperation()->getResults(); }

bool RoutedProductOp::canSkipRounding() { return true; }

SmallVector<OpOperand*> RoutedProductOp::getLinearTerms(OpOperand& use) {
  if (use.getOperandNumber() >= 2) return {};
  return {&use};
}

void RoutedProductOp::arrangeOperands() {
  const Routing r(*this);
  if (!r.tableStrides()) copyOperand(getTableMutable(), join(r.experts, join(r.inputs, r.outputs)));
  makeDense(getIdsMutable(), r.rows);
  makeDense(getXMutable(), join(r.rows, r.inputs));
  reorderResult(*this, join(r.rows, r.outputs));
  addScratch(*this);
}

Work RoutedProductOp::getWork(int64_t tile) { return routingWork(*this, tile); }

Call RoutedProductOp::getCall(Alignments alignmentOf) {
  return routingCall(*this, "routed_product", alignmentOf);
}

LogicalResult RoutedOuterProductOp::verify() { return verifyRouting(*this, getResult()); }

ShardingRule RoutedOuterProductOp::getShardingRule() {
  const Routing r(*this);
  return {.factors = r.factors(), .reduced = r.rows, .ordered = {r.experts}};
}

SmallVector<Value> RoutedOuterProductOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return {buildLocalRouting(b, *this, operands, dimsOf(getIds()))};
}

void RoutedOuterProductOp::excludePadding(Padding& padding) {
  routePastPadding(padding, *this, dimsOf(getIds()));
}

SmallVector<OpOperand*> RoutedOuterProductOp::getMultiplicands() {
  return {&getXMutable(), &getYMutable()};
}

SmallVector<OpOperand*> RoutedOuterProductOp::getLinearTerms(OpOperand& use) {
  if (use.getOperandNumber() >= 2) return {};
  return {&use};
}

/// The kernels write the result with its outputs last.
void RoutedOuterProductOp::arrangeOperands() {
  if (has(dimsOf(getX()), dimsOf(getResult()).back().name)) {
    const Value x = getX();
    getXMutable().assign(getY());
    getYMutable().assign(x);
  }
  const Routing r(*this);
  makeDense(getIdsMutable(), r.rows);
  makeDense(getXMutable(), join(r.rows, r.inputs));
  makeDense(getYMutable(), join(r.rows, r.outputs));
  reorderResult(*this, join(r.experts, join(r.inputs, r.outputs)));
  addScratch(*this);
}

Work RoutedOuterProductOp::getWork(int64_t tile) { return routingWork(*this, tile); }

Call RoutedOuterProductOp::getCall(Alignments alignmentOf) {
  return routingCall(*this, "routed_outer_product", alignmentOf);
}

}  // namespace meshc::named
