#include "passes/common/variance.h"

#include "ir/spmd/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

uint32_t bitsOf(const Axes& axes) {
  uint32_t bits = 0;
  for (const int64_t axis : axes) bits |= 1U << axis;
  return bits;
}

}  // namespace

Variance::Variance(FunctionOp function, const Layout& layout) : layout(layout) {
  for (Operation& op : *function.getBody()) visit(&op);
}

void Variance::visit(Operation* op) {
  if (auto scan = dyn_cast<ScanOp>(op)) return visitScan(scan);
  uint32_t own = 0;
  for (const Value operand : op->getOperands()) own |= axes.lookup(operand);
  if (isa<InputOp, ReadOp>(op)) {
    for (const Dimension dim : dimsOf(op->getResult(0))) {
      own |= bitsOf(layout.splittingAxesOf(dim.name.getValue()));
    }
  } else if (auto coordinate = dyn_cast<spmd::CoordinateOp>(op)) {
    own = 1U << coordinate.getAxis();
  } else if (isa<spmd::AllReduceOp, spmd::AllGatherOp>(op)) {
    own &= ~bitsOf(spmd::axesOf(op));
  } else if (spmd::isCollective(op) || isa<spmd::OwnSliceOp>(op)) {
    own |= bitsOf(spmd::axesOf(op));
  }
  for (const Value result : op->getResults()) axes[result] = own;
}

void Variance::visitScan(ScanOp scan) {
  for (const auto [argument, operand] :
       llvm::zip(scan.getBody()->getArguments(), scan.getOperands())) {
    axes[argument] = axes.lookup(operand);
  }
  const ValueRange yielded = scan.getYield()->getOperands();
  for (bool grew = true; std::exchange(grew, false);) {
    for (Operation& op : *scan.getBody()) visit(&op);
    for (const auto [carried, next] : llvm::zip(scan.getCarried(), yielded)) {
      const uint32_t both = axes.lookup(carried) | axes.lookup(next);
      grew |= std::exchange(axes[carried], both) != both;
    }
  }
  for (const auto [result, value] : llvm::zip(scan.getResults(), yielded)) {
    axes[result] = axes.lookup(value);
  }
}

}  // namespace meshc
