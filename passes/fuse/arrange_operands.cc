#include "ir/spmd/pipeline.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/strides.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_ARRANGEOPERANDS
#include "passes/passes.h.inc"

namespace {

void copyOperand(OpOperand& operand, DimsRef order) {
  Operation* op = operand.getOwner();
  named::Builder b(isa<spmd::TaskOp>(op) ? op->getParentOp() : op);
  operand.set(denseCopy(b(operand.get()), order));
}

/// `order` has the operand's own dimensions.
void makeDense(OpOperand& operand, DimsRef order) {
  if (stridesOf(operand.get()) != denseStrides(order)) copyOperand(operand, order);
}

/// The op writes `result` in `order`, and a copy restores the order that its users expect.
void reorderResult(Value result, DimsRef order) {
  const DimsRef expected = dimsOf(result);
  if (expected == order) return;
  named::Builder b(result.getDefiningOp());
  b.setInsertionPointAfterValue(result);
  result.setType(typeOf(result).withDims(order));
  const Value restored = denseCopy(b(result), expected);
  result.replaceAllUsesExcept(restored, restored.getDefiningOp());
}

void arrange(EinsumOp op) {
  const ProductForm given(op);
  const auto c = asMatrices(op, given.batch, given.m, given.n);
  if (!c || c->column != 1) {
    const Dims m = common(dimsOf(given.a->get()), given.m),
               n = common(dimsOf(given.b->get()), given.n);
    reorderResult(op, join(given.batch, join(m, n)));
  }
  const auto [a, b, batch, m, n, k] = ProductForm(op);
  if (!asMatrices(a->get(), batch, m, k)) copyOperand(*a, join(batch, join(m, k)));
  if (!asMatrices(b->get(), batch, k, n)) copyOperand(*b, join(batch, join(k, n)));
}

void arrange(ScatterOp op) {
  const auto [groups, tokens, width, rows] = ScatterForm(op);
  const Dims table = join(groups, join(rows, width));
  makeDense(op.getIdsMutable(), join(groups, tokens));
  makeDense(op.getUpdatesMutable(), join(groups, join(tokens, width)));
  reorderResult(op, table);
  if (!op.getBase()) op.getBaseMutable().assign(named::Builder(op).zeros(op.getType()));
  OpOperand& base = op.getBaseMutable()[0];
  if (dimsOf(base.get()) != DimsRef(table) || !isDense(base.get())) copyOperand(base, table);
}

Dims withLast(Value value, StringAttr dim) {
  return join(replace(dimsOf(value), dim, {}), *lookUp(dimsOf(value), dim));
}

void makeContiguous(OpOperand& operand, StringAttr dim) {
  if (stridesOf(operand.get()).lookup(dim) > 1) copyOperand(operand, withLast(operand.get(), dim));
}

void makeContiguous(Value result, StringAttr dim) { reorderResult(result, withLast(result, dim)); }

template <class Op>
void arrangeAttentionInputs(Op op) {
  makeContiguous(op.getQMutable(), op.getDepthDimAttr());
  makeContiguous(op.getKMutable(), op.getDepthDimAttr());
  makeContiguous(op.getVMutable(), op.getValueDimAttr());
}

void arrange(AttentionOp op) {
  arrangeAttentionInputs(op);
  makeContiguous(op.getOut(), op.getValueDimAttr());
}

void arrange(AttentionGradientOp op) {
  arrangeAttentionInputs(op);
  makeContiguous(op.getDOutMutable(), op.getValueDimAttr());
  makeContiguous(op.getDQ(), op.getDepthDimAttr());
  makeContiguous(op.getDK(), op.getDepthDimAttr());
  makeContiguous(op.getDV(), op.getValueDimAttr());
}

void arrange(ReshapeOp op) {
  if (!viewStrides(op)) copyOperand(op.getXMutable(), dimsOf(op.getX()));
}

struct ArrangeOperandsPass : impl::ArrangeOperandsBase<ArrangeOperandsPass> {
  void runOnOperation() override {
    // In program order, since a view's strides depend on the views before it.
    getOperation().walk([](Operation* op) {
      TypeSwitch<Operation*>(op)
          .Case<EinsumOp, ScatterOp, AttentionOp, AttentionGradientOp, ReshapeOp>(
              [](auto typed) { arrange(typed); });
      if (!spmd::isCollective(op) && op->getNumRegions() == 0 &&
          !isa<YieldOp, spmd::FinishOp, AssignOp, OutputOp>(op))
        return;
      for (OpOperand& operand : op->getOpOperands()) makeDense(operand, dimsOf(operand.get()));
    });
  }
};

}  // namespace
}  // namespace meshc
