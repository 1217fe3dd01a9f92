#include "ir/spmd/ops.h"

#include "ir/layout/syntax.h"
#include "ir/named/ops.h"

#include "ir/spmd/dialect.cc.inc"
#define GET_OP_CLASSES
#include "ir/spmd/ops.cc.inc"

using namespace mlir;

namespace meshc::spmd {
namespace {

/// The result is the operand with `split` divided, and `gathered` multiplied, by the group's size.
LogicalResult verifyGroupOp(Operation* op, StringAttr split, StringAttr gathered) {
  auto program = op->getParentOfType<named::ProgramOp>();
  if (!program) return op->emitOpError("must be inside a program");
  // The rules are of no concern here, and there may be one for each parameter.
  Layout layout{parseMesh(program.getMesh())};
  layout.mesh.push_back({named::kMicrobatchAxis, static_cast<int64_t>(program.getMicrobatches())});
  const Axes axes = axesOf(op);
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(layout.mesh) || llvm::count(axes, axis) > 1) {
      return op->emitOpError("needs distinct dimensions of the mesh");
    }
  }
  const named::NamedType operand = named::typeOf(op->getOperand(0));
  named::Dims from(operand.getDims()), to(named::dimsOf(op->getResult(0)));
  for (auto [before, after] : llvm::zip(from, to)) {
    if (before.name == gathered) before.size *= layout.ways(axes);
    if (after.name == split) after.size *= layout.ways(axes);
  }
  if (from != to || (split && !named::has(to, split)) || (gathered && !named::has(to, gathered)) ||
      operand.getElementType() != named::elementOf(op->getResult(0))) {
    return op->emitOpError() << "has the wrong result for a group of " << layout.ways(axes);
  }
  return success();
}

}  // namespace

void SpmdDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "ir/spmd/ops.cc.inc"
      >();
  addPipelineOps();
}

LogicalResult AllReduceOp::verify() { return verifyGroupOp(*this, {}, {}); }
LogicalResult AllGatherOp::verify() { return verifyGroupOp(*this, {}, getDimAttr()); }
LogicalResult OwnSliceOp::verify() { return verifyGroupOp(*this, getDimAttr(), {}); }
LogicalResult ReduceScatterOp::verify() { return verifyGroupOp(*this, getDimAttr(), {}); }
LogicalResult AllToAllOp::verify() {
  return verifyGroupOp(*this, getSplitDimAttr(), getConcatDimAttr());
}

LogicalResult StartBucketOp::verify() {
  if (getTensors().empty() || !llvm::all_equal(llvm::map_range(getTensors(), named::elementOf))) {
    return emitOpError("needs tensors of one element type");
  }
  for (const Value result : getResults()) {
    if (!result.hasOneUse() || !isa<WaitOp, named::YieldOp>(*result.user_begin())) {
      return emitOpError("has a result that is read before its wait");
    }
  }
  return verifyGroupOp(*this, {}, {});
}

LogicalResult GatherAheadOp::verify() {
  if (!isa<named::ScanOp>((*this)->getParentOp())) return emitOpError("must be inside a scan");
  if (!getSlices().empty() && getSlices().size() == getResults().size()) return success();
  return emitOpError("needs a result for each slice");
}

LogicalResult PermuteOp::verify() {
  if (getTranspose() && getAxes().size() != 2) return emitOpError("transposes exactly two axes");
  return verifyGroupOp(*this, {}, {});
}

}  // namespace meshc::spmd
