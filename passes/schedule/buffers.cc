#include "passes/schedule/buffers.h"

#include "ir/named/strides.h"
#include "passes/schedule/loop_indices.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

bool coversItsBuffer(Value value) {
  return typeOf(value).getBytes() == typeOf(rootOf(value)).getBytes() && isDense(value);
}

/// The result in which a scan that counts up stacks `carried`, if any.
Value historyOf(ScanOp scan, BlockArgument carried) {
  for (const unsigned i : llvm::seq(scan.getNumCarried(), scan.getNumResults())) {
    if (!scan.getReverse() && scan.getYield()->getOperand(i) == carried) return scan.getResult(i);
  }
  return {};
}

/// The operand of its op that a task replaces by `result`, if nothing else reads either.
OpOperand* operandReplacedBy(OpResult result) {
  if (!result.hasOneUse()) return nullptr;
  OpOperand* use = &*result.use_begin();
  if (auto sum = dyn_cast<spmd::StartOp>(use->getOwner()); sum && sum.getLast())
    use = &*sum->getResult(use->getOperandNumber()).use_begin();
  Operation* user = use->getOwner();
  if (!isa<spmd::FinishOp>(user) || user->getBlock() != result.getParentBlock()) return nullptr;
  const Value old = result.getParentBlock()->getArgument(use->getOperandNumber());
  return old.hasOneUse() && *old.user_begin() == result.getOwner() ? &*old.use_begin() : nullptr;
}

bool allReads(Value value, function_ref<bool(OpOperand&)> holds) {
  return llvm::all_of(value.getUses(), [&](OpOperand& use) {
    if (isView(use.getOwner())) return allReads(use.getOwner()->getResult(0), holds);
    return (isa<AssignOp>(use.getOwner()) && use.getOperandNumber() == 0) || holds(use);
  });
}

constexpr int64_t kOriginal = INT64_MAX;

}  // namespace

void forEachRead(Value value, function_ref<void(OpOperand&)> visit) {
  allReads(value, [&](OpOperand& use) {
    visit(use);
    return true;
  });
}

Operation* endOfRead(Operation* reader) {
  auto start = dyn_cast<spmd::StartOp>(reader);
  return start && start.getWait() ? start.getWait() : reader;
}

Buffers::Buffers(FunctionOp function, const SymbolTable& kernels) : kernels(kernels) {
  Block& block = *function.getBody();
  // Assignments take effect, and outputs are read, after everything else.
  const auto last =
      llvm::filter_to_vector(llvm::make_pointer_range(block), llvm::IsaPred<AssignOp, OutputOp>);
  SmallVector<Write> writes;
  for (Operation* op : last) op->moveBefore(&block, block.end());
  function.walk([&](Operation* op) { order.try_emplace(op, order.size(), kOriginal); });
  for (Operation* op : last) {
    if (auto assign = dyn_cast<AssignOp>(op)) {
      writes.push_back({assign.getVariable(), &assign.getValueMutable()});
    } else if (OpOperand& output = op->getOpOperand(0); of(output.get()).isPermanent) {
      copyAtOnce(output);
    }
  }
  tieBlock(block, writes, last.empty() ? nullptr : last.front());
}

Buffer& Buffers::of(Value value) {
  value = rootOf(value);
  Buffer*& buffer = buffers[value];
  if (buffer == nullptr) {
    buffer = &storage.emplace_back(Buffer{.values = {value}});
    buffer->isPermanent =
        isa_and_present<InputOp, ReadOp, ScalarOp, spmd::CoordinateOp>(value.getDefiningOp());
    if (auto start = value.getDefiningOp<spmd::StartOp>(); start && start.getAhead()) {
      buffer->isDoubled = true;
      buffer->index = indexOf(cast<ScanOp>(start->getParentOp())) % 2;
    }
  }
  return *buffer;
}

/// The ties that ops demand come first, then the block's writes, then those that only save memory.
void Buffers::tieBlock(Block& block, ArrayRef<Write> writes, Operation* end) {
  for (Operation& op : block) {
    if (auto call = dyn_cast<LibraryCall>(op)) {
      // A loop's own running total, like a variable, is tied by the block's writes.
      OpOperand* total = call.getAccumulator();
      if (total != nullptr && !isa<BlockArgument>(total->get()) && !isa<WriteRowsOp>(op))
        tieResultToOperand(op.getResult(0), *total);
    } else if (auto start = dyn_cast<spmd::StartOp>(op);
               start && start.getBucket() && !start.getLast()) {
      for (const OpResult sum : start.getBuffers())
        tieResultToOperand(sum, op.getOpOperand(sum.getResultNumber()));
    } else if (auto wait = dyn_cast<spmd::WaitOp>(op)) {
      for (const auto [buffer, contents] : llvm::zip(wait.getBuffers(), wait.getResults()))
        merge(of(buffer), of(contents));
    } else if (auto scan = dyn_cast<ScanOp>(op)) {
      tieScan(scan);
    } else if (auto pipeline = dyn_cast<spmd::PipelineOp>(op)) {
      tiePipeline(pipeline);
    }
  }
  if (auto scan = dyn_cast<ScanOp>(block.getParentOp())) {
    for (OpOperand& slice : end->getOpOperands().drop_front(scan.getNumCarried())) {
      const OpResult stack = scan->getResult(slice.getOperandNumber());
      if (typeOf(stack).isToken() || !of(stack).ends.empty() || operandReplacedBy(stack) != nullptr)
        continue;
      if (slice.get().getParentBlock() != &block) {
        copyBefore(end, slice);
      } else if (!isFresh(slice.get(), &block)) {
        copyAtOnce(slice);
      }
      of(slice.get()).owner = stack;
      of(slice.get()).index = indexOf(scan);
    }
  }

  // One target's old contents may be another's new value, and must be read before any is written.
  DenseSet<Value> targets;
  for (const Write& write : writes) targets.insert(write.target);
  for (const auto [target, value] : writes) {
    const Value root = rootOf(value->get());
    if (root != target && targets.contains(root)) copyAtOnce(*value);
  }
  for (const auto [target, value] : writes) {
    if (rootOf(value->get()) == target) continue;
    // What is summed at the end of the pipeline must be in its place before that starts.
    auto sum = value->get().getDefiningOp<spmd::StartOp>();
    OpOperand& use =
        sum ? sum->getOpOperand(cast<OpResult>(value->get()).getResultNumber()) : *value;
    if (!isa<spmd::FinishOp>(end) || &of(use.get()) != &of(target))
      tieToTarget(target, use, sum ? sum : end);
    if (sum) merge(of(target), of(value->get()));
  }
  for (Operation& op : block) reuseOperands(&op);
}

/// `value` must lie in the memory of `target` before `end`.
void Buffers::tieToTarget(Value target, OpOperand& value, Operation* end) {
  if (!isFresh(value.get(), end->getBlock()) || !canOverwrite(of(target), firstIn(value.get()))) {
    copyBefore(end, value);
  } else if (isa<BlockArgument>(target)) {
    startEarlierIn(of(target), value.get());
  }
  merge(of(target), of(value.get()));
}

void Buffers::tieScan(ScanOp scan) {
  SmallVector<Write> writes;
  for (const BlockArgument argument : scan.getBody()->getArguments()) {
    const unsigned i = argument.getArgNumber();
    const bool isCarried = i < scan.getNumCarried();
    if (const Value stack = isCarried ? historyOf(scan, argument) : Value()) {
      carryThroughStack(scan, i, stack);
      continue;
    }
    if (isCarried) tieResultToOperand(scan->getResult(i), scan->getOpOperand(i));
    of(argument).owner = isCarried ? scan.getResult(i) : scan.getOperand(i);
    of(argument).index = isCarried ? AffineExpr() : indexOf(scan);
    if (isCarried) writes.push_back({argument, &scan.getYield()->getOpOperand(i)});
  }
  for (const OpResult stack : scan->getResults().drop_front(scan.getNumCarried())) {
    OpOperand* old = operandReplacedBy(stack);
    if (old == nullptr) continue;
    merge(of(old->get()), of(stack));
    writes.push_back({scan.getBody()->getArgument(old->getOperandNumber()),
                      &scan.getYield()->getOpOperand(stack.getResultNumber())});
  }
  tieBlock(*scan.getBody(), writes, scan.getYield());
}

void Buffers::tiePipeline(spmd::PipelineOp pipeline) {
  for (OpOperand& init : pipeline->getOpOperands()) {
    tieResultToOperand(pipeline->getResult(init.getOperandNumber()), init);
  }
  for (const BlockArgument tensor : pipeline.getBody()->getArguments()) {
    of(tensor).owner = pipeline.getResult(tensor.getArgNumber());
  }
  for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
    for (const BlockArgument part : task.getBody()->getArguments()) {
      of(part).owner = task.getOperand(part.getArgNumber());
      of(part).index = indexOf(task, task.getIndex(part.getArgNumber()));
    }
    SmallVector<Write> writes;
    for (OpOperand& value : task.getFinish()->getOpOperands()) {
      writes.push_back({task.getBody()->getArgument(value.getOperandNumber()), &value});
    }
    tieBlock(*task.getBody(), writes, task.getFinish());
  }
}

/// Each layer reads its own slot and writes the next, so nothing is copied to be kept.
void Buffers::carryThroughStack(ScanOp scan, unsigned carried, Value stack) {
  auto place = [&](Value value, AffineExpr index, int64_t slotsAhead) {
    Buffer& buffer = of(value);
    buffer.owner = stack;
    buffer.index = index;
    buffer.slotsAhead = slotsAhead;
  };
  OpOperand &first = scan->getOpOperand(carried), &next = scan.getYield()->getOpOperand(carried);
  if (!isFresh(first.get(), scan->getBlock())) copyBefore(scan, first);
  place(first.get(), nullptr, 0);
  place(scan.getCarried()[carried], indexOf(scan), 0);
  if (!isFresh(next.get(), scan.getBody())) copyBefore(scan.getYield(), next);
  place(next.get(), indexOf(scan), 1);
  place(scan.getResult(carried), nullptr, scan.getDimension().size);
  of(stack).ends = {first.get(), scan.getResult(carried)};
}

void Buffers::tieResultToOperand(OpResult result, OpOperand& operand) {
  Operation* op = result.getOwner();
  if (operandReplacedBy(result) != &operand &&
      (!isFresh(operand.get(), op->getBlock()) || !canOverwrite(of(operand.get()), result))) {
    copyBefore(op, operand);
  }
  merge(of(operand.get()), of(result));
}

OpResult Buffers::firstIn(Value value) { return cast<OpResult>(of(value).values.front()); }

/// What kernels turn into `value` step by step, as they do a residual stream, may lie in `target`
/// all the way.
void Buffers::startEarlierIn(Buffer& target, Value value) {
  const OpResult result = firstIn(value);
  if (!isa<loop::LaunchOp>(result.getOwner())) return;
  for (const Value operand : result.getOwner()->getOperands()) {
    if (canReuse(operand, result) && canOverwrite(target, firstIn(operand))) {
      merge(of(operand), of(value));
      return startEarlierIn(target, value);
    }
  }
}

bool Buffers::canReuse(Value operand, OpResult result) {
  return typeOf(operand).getBytes() == typeOf(result).getBytes() &&
         isFresh(operand, result.getParentBlock()) && canOverwrite(of(operand), result);
}

void Buffers::reuseOperands(Operation* op) {
  if (!isa<loop::LaunchOp>(op) && !spmd::starts(op, spmd::CollectiveKind::all_reduce)) return;
  for (const OpResult result : op->getResults()) {
    for (const Value operand : op->getOperands()) {
      // A slot is free before its layer, as no other memory is.
      const Buffer& own = of(result);
      if (own.values.front() == result && (own.isTemporary() || (own.owner && own.index)) &&
          canReuse(operand, result)) {
        merge(of(operand), of(result));
      }
    }
  }
}

/// Whether `value` fills a temporary buffer that `block` computes.
bool Buffers::isFresh(Value value, Block* block) {
  // A scan asks before its body's waits are tied to their buffers.
  const Value first = spmd::beforeWait(rootOf(value));
  Operation* source = first.getDefiningOp();
  return source != nullptr && source->getBlock() == block && of(value).isTemporary() &&
         !of(first).isDoubled && coversItsBuffer(value);
}

bool Buffers::worksInPlace(OpOperand& operand, OpResult result) {
  Operation* op = result.getOwner();
  if (operand.getOwner() != op || !coversItsBuffer(operand.get())) return false;
  const unsigned from = operand.getOperandNumber(), to = result.getResultNumber();
  if (auto launch = dyn_cast<loop::LaunchOp>(op)) {
    return elementOf(operand.get()) == elementOf(result) &&
           kernels.lookup<loop::KernelOp>(launch.getKernelAttr().getAttr()).canOverwrite(from, to);
  }
  if (auto scan = dyn_cast<ScanOp>(op)) return from == to && from < scan.getNumCarried();
  if (auto call = dyn_cast<LibraryCall>(op)) return &operand == call.getAccumulator() && to == 0;
  return (isa<spmd::PipelineOp>(op) || spmd::starts(op, spmd::CollectiveKind::all_reduce)) &&
         from == to;
}

/// Whether the op of `result` may write it over whatever `buffer` holds.
/// The buffer's earlier values are dead by the time that its last one is written.
bool Buffers::canOverwrite(Buffer& buffer, OpResult result) {
  Operation* op = result.getOwner();
  auto isEarlier = [&](Operation* other) { return order.at(other) < order.at(op); };
  const Value last = buffer.values.back();
  if (isa<OpResult>(last) && !isEarlier(last.getDefiningOp())) return false;
  auto readerOf = [&](OpOperand& use) {
    Operation* reader = op->getBlock()->findAncestorOpInBlock(*use.getOwner());
    return reader == op ? op : endOfRead(reader);
  };
  // Each of a value's many readers asks in turn, and the last one is the answer to all the others.
  OpOperand*& latest = latestReads[last];
  if (latest == nullptr) {
    forEachRead(last, [&](OpOperand& use) {
      if (latest == nullptr || order.at(readerOf(*latest)) < order.at(readerOf(use))) latest = &use;
    });
  }
  // A copy may since have taken that read over.
  if (latest != nullptr && rootOf(latest->get()) == last &&
      order.at(op) < order.at(readerOf(*latest))) {
    return false;
  }
  return allReads(last, [&](OpOperand& use) {
    return readerOf(use) == op ? worksInPlace(use, result) : isEarlier(readerOf(use));
  });
}

void Buffers::copyBefore(Operation* op, OpOperand& use) {
  OpBuilder b(op);
  auto copy = loop::CopyOp::create(b, use.getOwner()->getLoc(), use.get().getType(), use.get());
  use.set(copy);
  const std::pair<int64_t, int64_t> position(order.at(op).first, order.size());
  order[copy] = position;
}

/// As soon as the value exists, but behind the copies that have been made there.
void Buffers::copyAtOnce(OpOperand& use) {
  Operation* source = use.get().getDefiningOp();
  Operation* next =
      source != nullptr ? source->getNextNode() : &use.get().getParentBlock()->front();
  while (order.at(next).second != kOriginal) next = next->getNextNode();
  copyBefore(next, use);
}

void Buffers::merge(Buffer& earlier, Buffer& later) {
  if (later.owner) {
    earlier.owner = later.owner;
    earlier.index = later.index;
    earlier.slotsAhead = later.slotsAhead;
  }
  for (const Value value : later.values) {
    earlier.values.push_back(value);
    buffers[value] = &earlier;
  }
}

}  // namespace meshc
