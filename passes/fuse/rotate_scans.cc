#include "ir/named/dataflow.h"
#include "ir/named/strides.h"
#include "mlir/IR/IRMapping.h"
#include "passes/fuse/fusion_plan.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_ROTATESCANS
#include "passes/passes.h.inc"

namespace {

/// The head of a layer runs once more than the rest, so there must be a few layers.
constexpr int64_t kFewestLayers = 4;
/// A value this much smaller than the stream costs nothing to carry or to copy.
constexpr int64_t kStreamOverSmall = 16;

bool isReadFromMemory(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return isView(user) ? isReadFromMemory(user->getResult(0)) : !isLoopOp(user);
  });
}

/// A total that is summed in place must be computed in its own layer's slot.
bool isAccumulated(Operation* op) {
  return llvm::any_of(op->getUsers(), [](Operation* user) {
    auto start = dyn_cast<spmd::StartOp>(user);
    return start && start.getLast();
  });
}

/// The loop ops with which a layer starts on the stream, such as its first norm.
class LayerHead {
 public:
  LayerHead(ScanOp scan, Value stream) : scan(scan), stream(stream) {
    DenseSet<Value> fromStream{stream};
    for (Operation& op : scan.getBody()->without_terminator()) {
      if (!(isLoopOp(&op) || isView(&op)) || isAccumulated(&op) ||
          !llvm::all_of(op.getOperands(), [&](Value x) { return isKnownAhead(x); })) {
        continue;
      }
      ops.insert(&op);
      if (llvm::any_of(op.getOperands(), [&](Value x) { return fromStream.contains(x); }))
        fromStream.insert(op.getResult(0));
    }
    // A large value that only loops read stays, and they compute it again.
    DenseSet<Operation*> moved;
    for (Operation* op : llvm::reverse(ops)) {
      const Value value = op->getResult(0);
      const bool isLeftUnread =
          llvm::all_of(op->getUsers(), [&](Operation* user) { return moved.contains(user); });
      const bool isCarried = !isLeftUnread && fromStream.contains(value) && !isView(op) &&
                             (isSmall(value) || isReadFromMemory(value));
      if (isCarried) results.push_back(value);
      if (isCarried || isLeftUnread) moved.insert(op);
    }
  }

  bool writesMuch() const {
    return !llvm::all_of(results, [&](Value x) { return isSmall(x); });
  }

  /// The first layer's head runs before the scan, and each other one at the end of the layer
  /// before.
  void rotate(RewriterBase& rewriter) {
    named::Builder outside(scan), inside(scan.getYield());
    const auto [dim, layers] = scan.getDimension();
    const int64_t first = scan.getReverse() ? layers - 1 : 0;
    IRMapping before, next;
    for (auto [init, carried, yielded] :
         llvm::zip(scan.getInits(), scan.getCarried(), scan.getYield()->getOperands())) {
      before.map(carried, init);
      next.map(carried, yielded);
    }
    for (const Value own : llvm::to_vector(scan.getSlices())) {
      if (llvm::none_of(own.getUsers(), [&](Operation* user) { return ops.contains(user); }))
        continue;
      const Expr stack = outside(scan.getOperand(cast<BlockArgument>(own).getArgNumber()));
      before.map(own, reshape(slice(stack, dim, first, 1), dimsOf(own)).value);
      // Nothing reads what follows the last layer.
      const Value others = slice(stack, dim, scan.getReverse() ? 0 : 1, layers - 1);
      const Value last = slice(stack, dim, layers - 1 - first, 1);
      const SmallVector<Value> parts =
          scan.getReverse() ? SmallVector{last, others} : SmallVector{others, last};
      next.map(own, scan.sliceOf(ConcatOp::create(outside, stack.value.getType(), parts, dim)));
    }
    for (Operation* op : ops) {
      outside.clone(*op, before);
      inside.clone(*op, next);
    }
    const unsigned count = scan.getNumCarried();
    scan = scan.alsoCarrying(
        rewriter, llvm::map_to_vector(results, [&](Value x) { return before.lookup(x); }));
    for (auto [i, result] : llvm::enumerate(results)) {
      scan.getYield()->setOperand(count + i, next.lookup(result));
      result.replaceAllUsesWith(scan.getCarried()[count + i]);
    }
  }

 private:
  bool isSmall(Value value) const {
    return typeOf(value).getNumElements() <= typeOf(stream).getNumElements() / kStreamOverSmall;
  }

  /// Whether the layer before can know it.
  bool isKnownAhead(Value value) {
    if (value.getParentBlock() != scan.getBody()) return true;
    if (auto argument = dyn_cast<BlockArgument>(value))
      return argument.getArgNumber() < scan.getNumCarried() || isSmall(value);
    return ops.contains(value.getDefiningOp());
  }

  ScanOp scan;
  Value stream;
  SetVector<Operation*> ops;
  /// What the rest of the layer takes from its head.
  SmallVector<Value> results;
};

/// The largest carried value, if a loop kernel writes it, which the next head can then join.
Value streamOf(ScanOp scan) {
  Value stream;
  for (auto [carried, next] : llvm::zip(scan.getCarried(), scan.getYield()->getOperands())) {
    Operation* source = next.getDefiningOp();
    if (source != nullptr && source->getBlock() == scan.getBody() && isLoopOp(source) &&
        (!stream || typeOf(carried).getBytes() > typeOf(stream).getBytes())) {
      stream = carried;
    }
  }
  return stream;
}

struct RotateScansPass : impl::RotateScansBase<RotateScansPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (ScanOp scan : allOps<ScanOp>(getOperation())) {
      if (scan.getKind() != LoopKind::layers || scan.getDimension().size < kFewestLayers) continue;
      // Its first layer differs from stage to stage.
      if (scan.getReverse() && scan.getUnpadded()) continue;
      const Value stream = streamOf(scan);
      if (!stream) continue;
      if (LayerHead head(scan, stream); head.writesMuch()) head.rotate(rewriter);
    }
  }
};

}  // namespace
}  // namespace meshc
