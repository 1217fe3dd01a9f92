#include "passes/common/parameters.h"

#include "ir/loop/ops.h"
#include "ir/spmd/pipeline.h"
#include "passes/common/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

VariableOp parameterBehind(Value value) {
  value = rootOf(value);
  if (const auto part = dyn_cast<BlockArgument>(value)) {
    Operation* op = part.getOwner()->getParentOp();
    auto scan = dyn_cast<ScanOp>(op);
    if (scan ? part.getArgNumber() < scan.getNumCarried() : !isa<spmd::TaskOp>(op)) return nullptr;
    return parameterBehind(op->getOperand(part.getArgNumber()));
  }
  Operation* op = value.getDefiningOp();
  if (auto variable = dyn_cast<VariableOp>(op)) return variable.getState() ? nullptr : variable;
  if (isa<CastOp, BroadcastOp, loop::CopyOp, spmd::AllGatherOp, spmd::GatherAheadOp>(op)) {
    return parameterBehind(op->getOperand(cast<OpResult>(value).getResultNumber()));
  }
  // One kernel may round several parameters of one shape.
  auto isSource = [&](Value input) {
    return typeOf(input).getNumElements() == typeOf(value).getNumElements() &&
           parameterBehind(input);
  };
  if (!isa<loop::LaunchOp>(op) || op->getNumOperands() == 0 ||
      !llvm::all_of(op->getOperands(), isSource)) {
    return nullptr;
  }
  return parameterBehind(op->getOperand(0));
}

}  // namespace meshc
