#include "ir/spmd/ops.h"

#include "ir/named/ops.h"
#include "ir/spmd/pipeline.h"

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

bool onlyFinishesTask(Value value) {
  if (!value.hasOneUse()) return false;
  OpOperand& use = *value.use_begin();
  if (!isa<named::YieldOp>(use.getOwner())) return isa<FinishOp>(use.getOwner());
  return onlyFinishesTask(use.getOwner()->getParentOp()->getResult(use.getOperandNumber()));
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

WaitOp StartOp::getWait() {
  for (Operation* user : getToken().getUsers()) {
    if (user->getBlock() == (*this)->getBlock()) return dyn_cast<WaitOp>(user);
  }
  return nullptr;
}

SmallVector<ValueRange> StartOp::getCalls() {
  SmallVector<ValueRange> calls;
  for (ValueRange rest = getTensors(); !rest.empty(); rest = rest.drop_front(calls.back().size())) {
    auto differs = [&](Value x) { return named::elementOf(x) != named::elementOf(rest[0]); };
    calls.push_back(rest.take_front(llvm::find_if(rest, differs) - rest.begin()));
  }
  return calls;
}

int64_t StartOp::getLayers() { return getByLayer() ? named::dimsOf(getOperand(0))[0].size : 1; }

LogicalResult StartOp::verify() {
  const int64_t ways = verifyAxes(*this).value_or(0);
  if (ways == 0) return failure();
  if (getTensors().empty() || getTensors().size() != getBuffers().size()) {
    return emitOpError("needs a buffer for each tensor");
  }
  const bool gathers = getKind() == CollectiveKind::all_gather,
             scatters = getKind() == CollectiveKind::reduce_scatter;
  for (const auto [tensor, buffer] : llvm::zip(getTensors(), getBuffers())) {
    if (named::typeOf(tensor).getBytes() * (gathers ? ways : 1) !=
        named::typeOf(buffer).getBytes() * (scatters && !getBucket() ? ways : 1)) {
      return emitOpError() << "has the wrong buffer for a group of " << ways;
    }
  }
  if (getBucket() ? !scatters && getKind() != CollectiveKind::all_reduce
                  : getLast() || (getTensors().size() > 1 && !gathers && !scatters)) {
    return emitOpError("takes several tensors only to gather, to scatter, or as a bucket of sums");
  }
  if (getLast()) {
    if (llvm::all_of(getBuffers(), onlyFinishesTask) && getToken().use_empty()) return success();
    return emitOpError("has results that are read before the end of the pipeline");
  }
  if (getByLayer()) {
    return gathers && getLeadingScan() != nullptr
               ? success()
               : emitOpError("goes by layer only to gather for a scan");
  }
  const WaitOp wait = soleWaitFor(getToken());
  if (!wait) return emitOpError("needs one wait for its token");
  if (llvm::any_of(getBuffers(), [&](Value buffer) { return soleWaitFor(buffer) != wait; }))
    return emitOpError("has a buffer that is read before its wait");
  if (!getBucket() && !getWait()) return emitOpError("may outlast a turn only as a bucket");
  if (getAhead() &&
      (getKind() != CollectiveKind::all_gather || !isa<named::ScanOp>((*this)->getParentOp()) ||
       getWait().getTokens().size() != 1)) {
    return emitOpError("can start ahead only an all-gather in a scan, with a wait of its own");
  }
  return success();
}

Operation* StartOp::getLeadingScan() {
  for (Operation* wait : getToken().getUsers()) {
    auto scan = dyn_cast<named::ScanOp>(wait->getParentOp());
    if (scan && !scan.getAdjoint()) return scan;
  }
  return nullptr;
}

StartOp WaitOp::getStartAhead() {
  auto start = getTokens().front().getDefiningOp<StartOp>();
  return start && start.getAhead() ? start : nullptr;
}

StartOp WaitOp::getStartByLayer() {
  auto start = getTokens().front().getDefiningOp<StartOp>();
  return start && start->getBlock() != (*this)->getBlock() ? start : nullptr;
}

SmallVector<StartOp> WaitOp::getStarts() {
  return llvm::map_to_vector(getTokens(), [](Value token) {
    while (auto scan = token.getDefiningOp<named::ScanOp>())
      token = scan.getYield()->getOperand(cast<OpResult>(token).getResultNumber());
    return token.getDefiningOp<StartOp>();
  });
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
