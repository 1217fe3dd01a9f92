#include "passes/common/deferral.h"

#include "ir/named/dataflow.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

bool isSumAlong(Operation* op, int64_t axis) {
  auto sum = dyn_cast<spmd::AllReduceOp>(op);
  return sum && sum.getReduction() == Reduction::sum && llvm::is_contained(sum.getAxes(), axis);
}

SmallVector<OpOperand*> linearTermsAround(OpOperand& use, int64_t axis) {
  Operation* op = use.getOwner();
  auto all = llvm::to_vector(llvm::make_pointer_range(op->getOpOperands()));
  if (isa<AddOp, SubOp, ConcatOp>(op)) return all;
  if (isa<SelectOp>(op) && use.getOperandNumber() != 0) return {all[1], all[2]};
  if (auto call = dyn_cast<LibraryCall>(op)) return call.getLinearTerms(use);
  if (isa<MulOp>(op)) return {&use};
  bool isLinear = isa<NegOp, DivOp, BroadcastOp, ReshapeOp, RegroupOp, SliceOp, PadOp, ShiftOp,
                      GatherOp, StopGradientOp, GeluGradientOp>(op);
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

Expr onFirstOnly(Expr x, int64_t axis) {
  if (uniformValue(x) == 0) return x;
  const Value coordinate =
      spmd::CoordinateOp::create(*x.b, NamedType::get(x.b->getI32Type(), {}), axis);
  return select(compare(Comparison::eq, x.with(coordinate), 0), x, 0);
}

Deferral::Deferral(ArrayRef<spmd::AllReduceOp> sums, int64_t axis, const Variance& variance,
                   function_ref<bool(OpOperand&)> takesPartial)
    : sums(sums), axis(axis), variance(variance) {
  for (spmd::AllReduceOp sum : sums) {
    deferred[sum] = sum;
    if (sum.getReduction() == Reduction::sum) continue;
    for (Operation* reader : sum->getUsers()) block(sum, reader);
  }
  for (size_t i = 0; i < deferred.size() && !obstacle; ++i) {
    spread(deferred.begin()[i].first, takesPartial);
  }
  if (obstacle) return;
  for (OpOperand* use : computedWith) addTerms(*use);
  for (const auto& [value, sum] : deferred) {
    const auto argument = dyn_cast<BlockArgument>(value);
    if (!argument) continue;
    const bool varies = variance.varies(argument, axis);
    for (OpOperand* source : flowsFrom(argument)) {
      addTerm(*source, varies);
      // What a layer yields cannot be one kind of value to the next layer, and another after all.
      if (!isa<YieldOp>(source->getOwner()) || !scaledUp.contains(source)) continue;
      Operation* scan = source->getOwner()->getParentOp();
      if (!scan->getResult(argument.getArgNumber()).use_empty()) block(argument, scan);
    }
  }
}

void Deferral::spread(Value value, function_ref<bool(OpOperand&)> takesPartial) {
  const spmd::AllReduceOp origin = deferred.lookup(value);
  const auto scan = dyn_cast<ScanOp>(value.getParentBlock()->getParentOp());
  const auto argument = dyn_cast<BlockArgument>(value);
  if (argument && llvm::is_contained(ScanOp(scan).getCarried(), value) &&
      !variance.varies(value, axis)) {
    deferred.try_emplace(scan->getResult(argument.getArgNumber()), origin);
  }
  for (OpOperand& use : value.getUses()) {
    if (!scan && !takesPartial(use)) {
      exits[value].push_back(&use);
    } else if (isSumAlong(use.getOwner(), axis)) {
      addTerm(use, /*ofVarying=*/true);
    } else {
      if (!isa<ScanOp, YieldOp>(use.getOwner())) checkLinear(use);
      for (const Value result : flowsTo(use)) deferred.try_emplace(result, origin);
    }
  }
}

/// Every operand that is no term must be the same all along the axis.
void Deferral::checkLinear(OpOperand& use) {
  const SmallVector<OpOperand*> terms = linearTermsAround(use, axis);
  for (OpOperand& operand : use.getOwner()->getOpOperands()) {
    if (llvm::is_contained(terms, &operand)) continue;
    if (&operand == &use || variance.varies(operand.get(), axis)) block(use.get(), use.getOwner());
  }
  computedWith.push_back(&use);
}

/// Once all deferred values are known, none may be a factor of another.
void Deferral::addTerms(OpOperand& use) {
  Operation* op = use.getOwner();
  const SmallVector<OpOperand*> terms = linearTermsAround(use, axis);
  for (OpOperand& operand : op->getOpOperands()) {
    if (llvm::is_contained(terms, &operand)) {
      addTerm(operand, variance.varies(op->getResult(0), axis));
    } else if (deferred.contains(operand.get())) {
      block(use.get(), op);
    }
  }
}

void Deferral::addTerm(OpOperand& term, bool ofVarying) {
  meetsVarying |= ofVarying;
  if (!deferred.contains(term.get())) {
    if (!ofVarying) takenOnce.insert(&term);
  } else if (ofVarying && !variance.varies(term.get(), axis)) {
    scaledUp.insert(&term);
  }
}

void Deferral::block(Value value, Operation* reader) {
  if (!obstacle) obstacle = {deferred.lookup(value), reader};
}

void Deferral::apply(int64_t ways) {
  for (OpOperand* term : takenOnce) {
    named::Builder b(term->getOwner());
    // An earlier scan's sum goes on as the partial one that it came from.
    auto sum = term->get().getDefiningOp<spmd::AllReduceOp>();
    const bool isSum =
        sum && sum.getReduction() == Reduction::sum && sum.getAxes() == ArrayRef(axis);
    term->set(isSum ? sum.getX() : onFirstOnly(b(term->get()), axis).value);
  }
  // Each device would have added the whole sum, and now adds its own part in place of all.
  for (OpOperand* term : scaledUp) {
    named::Builder b(term->getOwner());
    term->set(b(term->get()) * static_cast<double>(ways));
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
  SmallVector<spmd::AllReduceOp> found;
  scan.walk([&](spmd::AllReduceOp op) {
    if (llvm::is_contained(op.getAxes(), axis)) found.push_back(op);
  });
  return found;
}

}  // namespace meshc
