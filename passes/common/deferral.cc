#include "passes/common/deferral.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// The operands in which `op` is jointly linear, if `use` is one of them.
SmallVector<OpOperand*> termsAround(OpOperand& use, int64_t axis) {
  Operation* op = use.getOwner();
  auto all = llvm::to_vector(llvm::make_pointer_range(op->getOpOperands()));
  if (isa<AddOp, SubOp, ConcatOp>(op)) return all;
  if (isa<SelectOp>(op) && use.getOperandNumber() != 0) return {all[1], all[2]};
  if (auto gradient = dyn_cast<AttentionGradientOp>(op)) {
    return {&gradient.getDOutMutable(), &gradient.getDeltaMutable()};
  }
  if (isa<MulOp, EinsumOp>(op)) return {&use};
  bool isLinear = isa<NegOp, DivOp, BroadcastOp, ReshapeOp, RegroupOp, SliceOp, PadOp, ShiftOp,
                      GatherOp, ScatterOp, StopGradientOp>(op);
  if (isa<CastOp>(op)) isLinear = typeOf(op->getResult(0)).isFloat();
  if (auto reduce = dyn_cast<ReduceOp>(op)) isLinear = reduce.getReduction() == Reduction::sum;
  if (spmd::isCollective(op) || isa<spmd::OwnSliceOp>(op)) {
    auto reduce = dyn_cast<spmd::AllReduceOp>(op);
    isLinear = !llvm::is_contained(spmd::axesOf(op), axis) &&
               (!reduce || reduce.getReduction() == Reduction::sum);
  }
  if (isLinear && use.getOperandNumber() == 0) return {&use};
  return {};
}

}  // namespace

Expr onFirstOnly(Expr x, int64_t axis) {
  if (uniformValue(x) == 0) return x;
  const Value coordinate =
      spmd::CoordinateOp::create(*x.b, NamedType::get(x.b->getI32Type(), {}), axis);
  return select(compare(Comparison::eq, x.with(coordinate), 0), x, 0);
}

Deferral::Deferral(ScanOp scan, ArrayRef<spmd::AllReduceOp> sums, int64_t axis,
                   const Variance& variance)
    : sums(sums), axis(axis), variance(variance) {
  for (spmd::AllReduceOp sum : sums) {
    if (sum.getReduction() != Reduction::sum) needsComplete = sum;
    partial.insert(sum);
  }
  for (size_t i = 0; i < partial.size(); ++i) {
    for (OpOperand& use : Value(partial[i]).getUses()) {
      if (use.getOwner() != scan.getYield()) {
        partial.insert_range(use.getOwner()->getResults());
        continue;
      }
      partialResults.insert(scan.getResult(use.getOperandNumber()));
      if (use.getOperandNumber() < scan.getNumCarried()) {
        partial.insert(scan.getCarried()[use.getOperandNumber()]);
      }
    }
  }
  for (const Value value : partial) {
    if (const auto carried = dyn_cast<BlockArgument>(value)) {
      OpOperand& init = scan->getOpOperand(carried.getArgNumber());
      complete.insert(&init);
      if (needsComplete == nullptr && variance.varies(init.get(), axis)) needsComplete = scan;
    }
    for (OpOperand& use : value.getUses()) {
      if (needsComplete == nullptr && use.getOwner() != scan.getYield() &&
          !accept(termsAround(use, axis), use.getOwner())) {
        needsComplete = use.getOwner();
      }
    }
  }
}

/// Only `terms` may be partial, and every other operand must be the same all along the axis.
bool Deferral::accept(ArrayRef<OpOperand*> terms, Operation* op) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand& operand) {
    const bool isTerm = llvm::is_contained(terms, &operand);
    if (partial.contains(operand.get())) return isTerm;
    if (isTerm) complete.insert(&operand);
    return !variance.varies(operand.get(), axis);
  });
}

void Deferral::apply() {
  for (OpOperand* term : complete) {
    named::Builder b(term->getOwner());
    // An earlier scan's sum goes on as the partial one that it came from.
    auto sum = term->get().getDefiningOp<spmd::AllReduceOp>();
    const bool isSum =
        sum && sum.getReduction() == Reduction::sum && sum.getAxes() == ArrayRef(axis);
    term->set(isSum ? sum.getX() : onFirstOnly(b(term->get()), axis).value);
  }
  for (spmd::AllReduceOp sum : sums) {
    Axes others = spmd::axesOf(sum);
    std::erase(others, axis);
    sum.setAxes(others);
    if (!others.empty()) continue;
    sum.replaceAllUsesWith(sum.getX());
    sum.erase();
  }
}

SmallVector<spmd::AllReduceOp> reductionsAlong(ScanOp scan, int64_t axis) {
  return llvm::filter_to_vector(scan.getOps<spmd::AllReduceOp>(), [&](spmd::AllReduceOp op) {
    return llvm::is_contained(op.getAxes(), axis);
  });
}

}  // namespace meshc
