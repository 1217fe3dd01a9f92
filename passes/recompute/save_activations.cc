#include "ir/named/strides.h"
#include "passes/passes.h"
#include "passes/recompute/min_cut.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SAVEACTIVATIONS
#include "passes/passes.h.inc"

namespace {

constexpr double kUncuttable = std::numeric_limits<double>::infinity();

/// Maps each value of the reverse body that the forward body also has to that twin.
using Twins = llvm::MapVector<Value, Value>;

llvm::hash_code hashOf(Operation& op, ValueRange operands) {
  return llvm::hash_combine(op.getName(), op.getAttrDictionary(), TypeRange(op.getResultTypes()),
                            llvm::hash_combine_range(operands));
}

void addTwins(Block& forward, Block& reverse, Twins& twins, RewriterBase* rewriter);

Value twinIn(Block& reverse, Value value, const Twins& twins) {
  const Value twin = twins.lookup(value);
  const bool isOwn = reverse.getParent()->isAncestor(value.getParentRegion());
  return twin || isOwn ? twin : value;
}

/// Of the first of `values` from `start` on that is `wanted`, or else their number.
unsigned findFrom(Value wanted, ValueRange values, unsigned start) {
  while (start < values.size() && values[start] != wanted) ++start;
  return start;
}

/// Makes `first` also stack what `again`, a repetition of it within `reverse`, does, and so gives
/// the results of `again` their twins. It leaves them none if `first` does not compute it all.
void shareScan(ScanOp first, ScanOp again, Block& reverse, Twins& twins, RewriterBase& rewriter) {
  const unsigned carried = again.getNumCarried();
  if (first.getNumCarried() != carried) return;
  Twins inner = twins;
  for (const BlockArgument argument : again.getBody()->getArguments()) {
    const unsigned i = argument.getArgNumber();
    const unsigned own = findFrom(twinIn(reverse, again.getOperand(i), twins), first.getOperands(),
                                  std::min(i, carried));
    if (i < carried ? own != i : own == first.getNumOperands()) return;
    inner[argument] = first.getBody()->getArgument(own);
  }
  addTwins(*first.getBody(), *again.getBody(), inner, nullptr);
  const auto yielded = llvm::map_to_vector(again.getYield()->getOperands(), [&](Value value) {
    return twinIn(*again.getBody(), value, inner);
  });
  auto isOfReverse = [&](Value value) { return !value || value.getParentBlock() == &reverse; };
  if (llvm::any_of(yielded, isOfReverse) ||
      !llvm::equal(ArrayRef(yielded).take_front(carried),
                   first.getYield()->getOperands().take_front(carried))) {
    return;
  }
  SetVector<Value> added(yielded.begin() + carried, yielded.end());
  added.set_subtract(first.getYield()->getOperands().drop_front(carried));
  SmallVector<std::pair<Value, unsigned>> places;
  for (const auto& [value, twin] : twins) {
    if (twin.getDefiningOp() == first)
      places.emplace_back(value, cast<OpResult>(twin).getResultNumber());
  }
  first = first.alsoStacking(rewriter, added.getArrayRef());
  for (const OpResult result : again->getResults()) {
    const unsigned i = result.getResultNumber();
    places.emplace_back(
        result, findFrom(yielded[i], first.getYield()->getOperands(), std::min(i, carried)));
  }
  for (const auto& [value, i] : places) twins[value] = first.getResult(i);
}

/// With a `rewriter`, it also shares the scans over time.
void addTwins(Block& forward, Block& reverse, Twins& twins, RewriterBase* rewriter) {
  DenseMap<llvm::hash_code, SmallVector<Operation*, 1>> forwardOps;
  auto index = [&] {
    forwardOps.clear();
    for (Operation& op : forward.without_terminator()) {
      if (!isa<ScanOp>(op)) forwardOps[hashOf(op, op.getOperands())].push_back(&op);
    }
  };
  index();
  for (Operation& op : reverse.without_terminator()) {
    if (auto again = dyn_cast<ScanOp>(op)) {
      if (rewriter == nullptr || again.getAdjoint() || again.getKind() != LoopKind::time) continue;
      const auto scans = forward.getOps<ScanOp>();
      const auto first =
          llvm::find_if(scans, [&](ScanOp own) { return own.getId() == again.getId(); });
      if (first == scans.end()) continue;
      shareScan(*first, again, reverse, twins, *rewriter);
      index();
      continue;
    }
    const auto operands = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return twinIn(reverse, operand, twins); });
    for (Operation* other : forwardOps.lookup(hashOf(op, operands))) {
      if (other->getName() != op.getName() || !llvm::equal(other->getOperands(), operands) ||
          other->getResultTypes() != op.getResultTypes() ||
          other->getAttrDictionary() != op.getAttrDictionary()) {
        continue;
      }
      for (const auto [own, twin] : llvm::zip(op.getResults(), other->getResults()))
        twins[own] = twin;
      break;
    }
  }
}

Twins findTwins(ScanOp forward, ScanOp reverse, RewriterBase& rewriter) {
  DenseMap<Value, Value> forwardSlices;
  for (const auto [stack, slice] : llvm::zip(forward.getStacks(), forward.getSlices())) {
    forwardSlices[stack] = slice;
  }
  Twins twins;
  for (const auto [stack, slice] : llvm::zip(reverse.getStacks(), reverse.getSlices())) {
    if (stack.getDefiningOp() == forward) {
      twins[slice] = forward.getYield()->getOperand(cast<OpResult>(stack).getResultNumber());
    } else if (const Value own = forwardSlices.lookup(stack)) {
      twins[slice] = own;
    }
  }
  const bool repeatsScans = programAround(forward).getRecompute() != Recompute::none;
  addTwins(*forward.getBody(), *reverse.getBody(), twins, repeatsScans ? nullptr : &rewriter);
  return twins;
}

/// What was gathered is gathered again, or splitting it would save no memory.
bool isCheap(Operation* op) {
  return isa<Fusible, spmd::OwnSliceOp, spmd::AllGatherOp>(op) || isView(op);
}

Value beforeGathers(Value value) {
  auto gather = rootOf(value).getDefiningOp<spmd::AllGatherOp>();
  return gather ? beforeGathers(gather.getX()) : rootOf(value);
}

/// Keeping a value that the forward pass would otherwise never write costs that write too.
double costOfKeeping(Value twin) {
  Operation* op = twin.getDefiningOp();
  if (op != nullptr && isView(op)) return kUncuttable;
  const bool written =
      op == nullptr || !isCheap(op) ||
      llvm::any_of(twin.getUsers(), [](auto* user) { return !isa<Fusible>(user); });
  return static_cast<double>(typeOf(twin).getBytes()) * (written ? 1 : 2);
}

/// Flow runs from what cannot be computed again to what the backward ops read.
SmallVector<Value> chooseKept(ScanOp forward, ScanOp reverse, const Twins& twins) {
  const bool keepsOperands = programAround(forward).getRecompute() == Recompute::none;
  FlowGraph graph;
  // A value is an edge from the node that computes it to the next node, which its users read.
  DenseMap<Value, int> computed;
  DenseSet<Value> activations;
  for (const auto& [value, twin] : twins) {
    const int node = computed[value] = graph.addNode();
    graph.addEdge(node, graph.addNode(), costOfKeeping(twin));
    Operation* op = value.getDefiningOp();
    const bool isSource =
        op != nullptr
            ? !isCheap(op)
            : reverse.getOperand(cast<BlockArgument>(value).getArgNumber()).getDefiningOp() ==
                  forward;
    if (isSource) {
      graph.addEdge(FlowGraph::kSource, node, kUncuttable);
      activations.insert(value);
    } else if (op != nullptr) {
      for (const Value operand : op->getOperands()) {
        if (!activations.contains(operand)) continue;
        graph.addEdge(computed[operand] + 1, node, kUncuttable);
        activations.insert(value);
      }
    }
    for (Operation* user : value.getUsers()) {
      if (user->getNumResults() != 0 && twins.contains(user->getResult(0))) continue;
      graph.addEdge(node + 1, FlowGraph::kSink, kUncuttable);
      if (keepsOperands && activations.contains(value) && multiplies(user)) {
        graph.addEdge(FlowGraph::kSource, computed[beforeGathers(value)], kUncuttable);
      }
    }
  }

  const std::vector<bool> backward = graph.cutNearSink();
  SmallVector<Value> kept;
  for (const auto& [value, twin] : twins) {
    const int node = computed[value];
    if (isa<OpResult>(value) && !backward[node] && backward[node + 1]) kept.push_back(value);
  }
  return kept;
}

void saveActivationsIn(Block& block, RewriterBase& rewriter) {
  DenseMap<uint64_t, ScanOp> forwards;
  for (ScanOp scan : llvm::to_vector(block.getOps<ScanOp>())) {
    if (!scan.getAdjoint()) {
      forwards[scan.getId()] = scan;
      continue;
    }
    // What the inner scans keep decides what the forward pass must give them.
    saveActivationsIn(*scan.getBody(), rewriter);
    if (ScanOp& forward = forwards[scan.getId()]) {
      const Twins twins = findTwins(forward, scan, rewriter);
      SmallVector<Value> kept = chooseKept(forward, scan, twins);
      forward = forward.alsoStacking(
          rewriter, llvm::map_to_vector(kept, [&](Value value) { return twins.lookup(value); }));
      for (auto [value, stack] : llvm::zip(kept, forward.getResults().take_back(kept.size()))) {
        value.replaceAllUsesWith(scan.sliceOf(stack));
      }
    }
  }
}

struct SaveActivationsPass : impl::SaveActivationsBase<SaveActivationsPass> {
  void runOnOperation() override {
    if (getOperation().getProgram().getRecompute() == Recompute::full)
      return markAllAnalysesPreserved();
    IRRewriter rewriter(&getContext());
    saveActivationsIn(*getOperation().getBody(), rewriter);
  }
};

}  // namespace
}  // namespace meshc
