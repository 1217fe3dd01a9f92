#include "ir/spmd/ops.h"

#include "ir/named/ops.h"

#include "ir/spmd/dialect.cc.inc"
#include "ir/spmd/enums.cc.inc"
#define GET_OP_CLASSES
#include "ir/spmd/ops.cc.inc"

using namespace mlir;

namespace meshc::spmd {
namespace {

/// The number of devices in the op's group.
FailureOr<int64_t> verifyAxes(Operation* op) {
  auto function = op->getParentOfType<named::FunctionOp>();
  if (!function) return op->emitOpError("must be inside a function");
  auto sizes = named::sizesOf(named::meshOf(function));
  sizes.push_back(static_cast<int64_t>(function.getMicrobatches()));
  const Axes axes = axesOf(op);
  int64_t ways = 1;
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(sizes) || llvm::count(axes, axis) > 1) {
      return op->emitOpError("needs distinct dimensions of the mesh");
    }
    ways *= sizes[axis];
  }
  return ways;
}

/// The result is the operand with `split` divided, and `gathered` multiplied, by the group's size.
LogicalResult verifyGroupOp(Operation* op, StringAttr split, StringAttr gathered) {
  const int64_t ways = verifyAxes(op).value_or(0);
  if (ways == 0) return failure();
  const named::NamedType operand = named::typeOf(op->getOperand(0));
  named::Dims from(operand.getDims()), to(named::dimsOf(op->getResult(0)));
  for (auto [before, after] : llvm::zip(from, to)) {
    if (before.name == gathered) before.size *= ways;
    if (after.name == split) after.size *= ways;
  }
  if (from != to || (split && !named::has(to, split)) || (gathered && !named::has(to, gathered)) ||
      operand.getElementType() != named::elementOf(op->getResult(0))) {
    return op->emitOpError() << "has the wrong result for a group of " << ways;
  }
  return success();
}

/// The wait that is the one use of `value`, or of the stacks that scans make of it.
WaitOp soleWaitFor(Value value) {
  if (!value.hasOneUse()) return nullptr;
  OpOperand& use = *value.use_begin();
  if (!isa<named::YieldOp>(use.getOwner())) {
    return use.getOwner()->getBlock() == value.getParentBlock() ? dyn_cast<WaitOp>(use.getOwner())
                                                                : nullptr;
  }
  auto scan = cast<named::ScanOp>(use.getOwner()->getParentOp());
  if (use.getOperandNumber() < scan.getNumCarried()) return nullptr;
  return soleWaitFor(scan.getResult(use.getOperandNumber()));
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

LogicalResult PermuteOp::verify() {
  if (getTranspose() && getAxes().size() != 2) return emitOpError("transposes exactly two axes");
  return verifyGroupOp(*this, {}, {});
}

void StartOp::build(OpBuilder& builder, OperationState& state, CollectiveKind kind,
                    ValueRange tensors, TypeRange buffers, ArrayRef<int64_t> axes) {
  const Type token = named::NamedType::get(builder.getType<named::TokenType>(), {});
  build(builder, state, buffers, token, kind, tensors, axes);
}

WaitOp StartOp::getWait() { return dyn_cast<WaitOp>(*getToken().user_begin()); }

SmallVector<ValueRange> StartOp::getCalls() {
  if (getBucket()) return {getTensors()};
  SmallVector<ValueRange> calls;
  for (const size_t i : llvm::seq(getTensors().size())) calls.push_back(getTensors().slice(i, 1));
  return calls;
}

LogicalResult StartOp::verify() {
  const int64_t ways = verifyAxes(*this).value_or(0);
  if (ways == 0) return failure();
  if (getTensors().empty() || getTensors().size() != getBuffers().size()) {
    return emitOpError("needs a buffer for each tensor");
  }
  const int64_t gathered = getKind() == CollectiveKind::all_gather ? ways : 1,
                split = getKind() == CollectiveKind::reduce_scatter ? ways : 1;
  const WaitOp wait = soleWaitFor(getToken());
  if (!wait) return emitOpError("needs one wait for its token");
  for (const auto [tensor, buffer] : llvm::zip(getTensors(), getBuffers())) {
    if (named::typeOf(tensor).getBytes() * gathered != named::typeOf(buffer).getBytes() * split) {
      return emitOpError() << "has the wrong buffer for a group of " << ways;
    }
    if (soleWaitFor(buffer) != wait)
      return emitOpError("has a buffer that is read before its wait");
  }
  if (getBucket() ? getKind() != CollectiveKind::all_reduce ||
                        !llvm::all_equal(llvm::map_range(getTensors(), named::elementOf))
                  : !getWait()) {
    return emitOpError("may outlast a turn only as a bucket: an all-reduce of one element type");
  }
  if (getAhead() &&
      (getKind() != CollectiveKind::all_gather || !isa<named::ScanOp>((*this)->getParentOp()) ||
       getWait().getTokens().size() != 1)) {
    return emitOpError("can start ahead only an all-gather in a scan, with a wait of its own");
  }
  return success();
}

StartOp WaitOp::getStartAhead() {
  auto start = getTokens().front().getDefiningOp<StartOp>();
  return start && start.getAhead() ? start : nullptr;
}

LogicalResult WaitOp::verify() {
  return getTokens().empty() ? emitOpError("needs a token") : success();
}

Value beforeWait(Value value) {
  auto wait = value.getDefiningOp<WaitOp>();
  return wait ? wait.getOperand(cast<OpResult>(value).getResultNumber()) : value;
}

Value afterWait(Value buffer) {
  auto wait = buffer.hasOneUse() ? dyn_cast<WaitOp>(*buffer.user_begin()) : nullptr;
  if (!wait || named::typeOf(buffer).isToken()) return buffer;
  return wait.getResult(buffer.use_begin()->getOperandNumber());
}

StringRef shortNameOf(Operation* op) {
  auto start = dyn_cast<StartOp>(op);
  return start ? stringifyCollectiveKind(start.getKind()) : op->getName().stripDialect();
}

}  // namespace meshc::spmd
