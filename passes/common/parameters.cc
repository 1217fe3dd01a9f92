#include "passes/common/parameters.h"

#include "ir/loop/ops.h"
#include "ir/spmd/pipeline.h"
#include "passes/common/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Enough to round, pad, transpose and widen. A longer chain of kernels computes something new.
constexpr int kMostKernelsOfACopy = 6;

VariableOp parameterWithin(int kernels, Value value) {
  value = rootOf(value);
  if (const auto part = dyn_cast<BlockArgument>(value)) {
    Operation* op = part.getOwner()->getParentOp();
    auto scan = dyn_cast<ScanOp>(op);
    if (scan ? part.getArgNumber() < scan.getNumCarried() : !isa<spmd::TaskOp>(op)) return nullptr;
    return parameterWithin(kernels, op->getOperand(part.getArgNumber()));
  }
  Operation* op = value.getDefiningOp();
  if (auto variable = dyn_cast<VariableOp>(op)) return variable.getState() ? nullptr : variable;
  if (isa<CastOp, BroadcastOp, loop::CopyOp, spmd::AllGatherOp, spmd::GatherAheadOp>(op)) {
    return parameterWithin(kernels, op->getOperand(cast<OpResult>(value).getResultNumber()));
  }
  if (!isa<loop::LaunchOp>(op) || kernels == 0) return nullptr;
  // One kernel may round several parameters of one shape.
  VariableOp first;
  for (const Value input : op->getOperands()) {
    if (typeOf(input).getNumElements() != typeOf(value).getNumElements()) return nullptr;
    const VariableOp parameter = parameterWithin(kernels - 1, input);
    if (!parameter) return nullptr;
    if (!first) first = parameter;
  }
  return first;
}

}  // namespace

VariableOp parameterBehind(Value value) { return parameterWithin(kMostKernelsOfACopy, value); }

}  // namespace meshc
