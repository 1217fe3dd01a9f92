#include "passes/common/parameters.h"

#include "ir/loop/ops.h"
#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Enough to round, pad, transpose and widen. A longer chain of kernels computes something new.
constexpr int kMostKernelsOfACopy = 6;

ReadOp parameterWithin(int kernels, Value value) {
  value = rootOf(spmd::beforeWait(rootOf(value)));
  if (typeOf(value).isToken()) return nullptr;
  if (const auto part = dyn_cast<BlockArgument>(value)) {
    Operation* op = part.getOwner()->getParentOp();
    auto scan = dyn_cast<ScanOp>(op);
    if (scan ? part.getArgNumber() < scan.getNumCarried() : !isa<spmd::TaskOp>(op)) return nullptr;
    return parameterWithin(kernels, op->getOperand(part.getArgNumber()));
  }
  Operation* op = value.getDefiningOp();
  if (auto read = dyn_cast<ReadOp>(op)) return read;
  if (isa<CastOp, BroadcastOp, loop::CopyOp, spmd::AllGatherOp>(op) ||
      spmd::starts(op, spmd::CollectiveKind::all_gather)) {
    return parameterWithin(kernels, op->getOperand(cast<OpResult>(value).getResultNumber()));
  }
  if (!isa<loop::LaunchOp>(op) || kernels == 0) return nullptr;
  // One kernel may round several parameters of one shape.
  ReadOp first;
  for (const Value input : op->getOperands()) {
    if (typeOf(input).getNumElements() != typeOf(value).getNumElements()) return nullptr;
    const ReadOp parameter = parameterWithin(kernels - 1, input);
    if (!parameter) return nullptr;
    if (!first) first = parameter;
  }
  return first;
}

}  // namespace

ReadOp parameterBehind(Value value) { return parameterWithin(kMostKernelsOfACopy, value); }

}  // namespace meshc
