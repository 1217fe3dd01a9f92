#include "ir/named/halo.h"
#include "ir/named/padding.h"
#include "ir/named/strides.h"
#include "ir/named/windows.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// The kernels take dense tensors, with the windows' dimensions together between two other runs.
struct PoolForm {
  PoolForm(ArrayAttr given, Value input, Value output)
      : windows(windowsIn(given)), input(input), output(output) {
    const Dims space = spaceOf(input, windows);
    const DimsRef all = dimsOf(input);
    batch = Dims(all.take_until([&](Dimension dim) { return has(space, dim.name); }));
    channels = without(all, join(batch, space));
  }

  Dims orderOf(Value x) const { return join(batch, join(spaceOf(x, windows), channels)); }

  LogicalResult verify(Operation* op, Value taps) const {
    if (sameSet(dimsOf(output), orderOf(output)) && sameSet(dimsOf(taps), dimsOf(output)) &&
        elementOf(input).isF32() && elementOf(output).isF32()) {
      return success();
    }
    return op->emitOpError("needs tensors of f32 that differ only along its windows");
  }

  /// For operands that begin at `starts`.
  ArrayAttr windowsFrom(ArrayRef<int64_t> starts, bool transposed) const {
    WindowList moved;
    for (const auto [window, start] : llvm::zip(windows, starts))
      moved.push_back(
          window.within(transposed ? 0 : start, transposed ? start : 0, 0, window.getSize()));
    return listOf(moved);
  }

  Work work() const {
    return {Work::Kind::Loop, entriesOf(dimsOf(output)) * static_cast<double>(countTaps(windows)),
            bytesOf(ValueRange{input, output, output})};
  }

  Fields shape() const {
    return {{"windows", fieldsOf(windows, numElements(batch), input, output)},
            {"channels", numElements(channels)}};
  }

  WindowList windows;
  Value input, output;
  Dims batch, channels;
};

PoolForm formOf(MaxPoolOp op) { return {op.getWindows(), op.getX(), op.getResult()}; }
PoolForm formOf(MaxPoolGradientOp op) { return {op.getWindows(), op.getResult(), op.getG()}; }

}  // namespace

LogicalResult MaxPoolOp::verify() {
  if (failed(verifyWindows(*this, windowsIn(getWindows()), getX(), getResult()))) return failure();
  return formOf(*this).verify(*this, getTaps());
}

Value MaxPoolOp::derivative(unsigned, Expr g) {
  return MaxPoolGradientOp::create(*g.b, getX().getType(), g.value, getTaps(), getWindows());
}

ShardingRule MaxPoolOp::getShardingRule() {
  return windowRule(windowsIn(getWindows()), getX(), getResult(), /*transposed=*/false);
}

void MaxPoolOp::excludePadding(Padding& padding) {
  padding.fill(getXMutable(), spaceOf(getX(), windowsIn(getWindows())), -INFINITY);
}

SmallVector<Value> MaxPoolOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const HaloBlock x = Halo(b, getShardingRule().windows).around(operands[0], -INFINITY);
  auto local = cast<MaxPoolOp>(b.cloneLocally(*this, x.entries));
  local.setWindowsAttr(formOf(*this).windowsFrom(x.starts, /*transposed=*/false));
  return local->getResults();
}

void MaxPoolOp::arrangeOperands() {
  const PoolForm form = formOf(*this);
  makeDense(getXMutable(), form.orderOf(getX()));
  for (const Value result : getResults()) reorderResult(result, form.orderOf(result));
  // Unit dimensions may lie anywhere in a dense tensor, and the call must find the same two runs.
  Builder b(*this);
  getXMutable().assign(reshape(b(getX()), form.orderOf(getX())));
}

Work MaxPoolOp::getWork(int64_t) { return formOf(*this).work(); }

Call MaxPoolOp::getCall(Alignments) {
  return {.kernel = "max_pool",
          .shape = formOf(*this).shape(),
          .arguments = {Pointer{getX()}, Pointer{getResult()}, Pointer{getTaps()}}};
}

LogicalResult MaxPoolGradientOp::verify() {
  if (failed(verifyWindows(*this, windowsIn(getWindows()), getResult(), getG()))) return failure();
  return formOf(*this).verify(*this, getTaps());
}

ShardingRule MaxPoolGradientOp::getShardingRule() {
  return windowRule(windowsIn(getWindows()), getResult(), getG(), /*transposed=*/true);
}

void MaxPoolGradientOp::excludePadding(Padding& padding) {
  padding.fill(getGMutable(), spaceOf(getG(), windowsIn(getWindows())), 0);
}

SmallVector<Value> MaxPoolGradientOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  Halo halo(b, getShardingRule().windows);
  const HaloBlock g = halo.around(operands[0]), taps = halo.around(operands[1]);
  return {halo.ownPart(
      MaxPoolGradientOp::create(b, halo.computedType(getType()), g.entries, taps.entries,
                                formOf(*this).windowsFrom(g.starts, /*transposed=*/true)))};
}

SmallVector<OpOperand*> MaxPoolGradientOp::getLinearTerms(OpOperand& use) {
  if (&use == &getGMutable()) return {&use};
  return {};
}

void MaxPoolGradientOp::arrangeOperands() {
  const PoolForm form = formOf(*this);
  for (OpOperand& operand : getOperation()->getOpOperands())
    makeDense(operand, form.orderOf(operand.get()));
  reorderResult(*this, form.orderOf(*this));
}

Work MaxPoolGradientOp::getWork(int64_t) { return formOf(*this).work(); }

Call MaxPoolGradientOp::getCall(Alignments) {
  return {.kernel = "max_pool_gradient",
          .shape = formOf(*this).shape(),
          .arguments = {Pointer{getG()}, Pointer{getTaps()}, Pointer{getResult()}}};
}

}  // namespace meshc::named
