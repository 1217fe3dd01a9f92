#include "passes/schedule/list_schedule.h"

#include <list>

#include "ir/named/strides.h"
#include "passes/common/dependencies.h"
#include "passes/schedule/buffers.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

/// Places one op after another, and keeps the nominal time.
class ListSchedule::Run {
 public:
  Run(ArrayRef<Node> nodes, size_t reach) : nodes(nodes), ends(nodes.size(), -1), reach(reach) {
    for (const size_t i : llvm::seq(nodes.size())) unplaced.push_back(i);
  }

  /// Takes the most urgent op that would not stall, or else the wait that is over first. Cheap
  /// ops are never held back, as they free memory and hide little.
  size_t placeNext() {
    auto best = unplaced.end(), cheap = best;
    auto urgency = [&](size_t i) { return std::pair(stallOf(i), nodes[i].rank); };
    size_t passed = 0;
    for (auto next = unplaced.begin(); next != unplaced.end(); ++next) {
      const Node& node = nodes[*next];
      if (node.kind != Kind::Free && ++passed > reach) break;
      if (llvm::any_of(node.before, [&](size_t i) { return ends[i] < 0; })) continue;
      if (node.kind == Kind::Start) return place(next);
      if (best == unplaced.end() || urgency(*next) < urgency(*best)) best = next;
      if (cheap == unplaced.end() && node.kind <= Kind::Kernel) cheap = next;
    }
    return place(cheap != unplaced.end() && *cheap < *best ? cheap : best);
  }

 private:
  double stallOf(size_t i) const {
    if (nodes[i].kind != Kind::Wait) return 0;
    double end = clock;
    for (const size_t source : nodes[i].before) end = std::max(end, ends[source]);
    return end - clock;
  }

  size_t place(std::list<size_t>::iterator position) {
    const size_t i = *position;
    unplaced.erase(position);
    if (nodes[i].kind == Kind::Start) {
      double& free = nodes[i].leavesNode ? networkFree : nodeFree;
      ends[i] = free = std::max(free, clock) + nodes[i].cost;
    } else {
      ends[i] = clock += stallOf(i) + nodes[i].cost;
    }
    return i;
  }

  ArrayRef<Node> nodes;
  /// When each op or its exchange is over; negative until it is placed.
  std::vector<double> ends;
  size_t reach;
  std::list<size_t> unplaced;
  double clock = 0, nodeFree = 0, networkFree = 0;
};

ListSchedule::ListSchedule(Block& block, const NominalCosts& costs) {
  DenseMap<Operation*, size_t> lastOfChain;
  for (Operation& op : block) {
    const Kind kind = kindOf(&op);
    const bool isStart = isa<spmd::StartOp>(op);
    Node node{&op, kind, isStart ? costs.ofExchange(&op) : costs.ofComputing(&op),
              isStart && costs.leavesNode(&op)};
    auto follow = [&](Operation* chain) {
      if (lastOfChain.contains(chain)) node.before.push_back(lastOfChain[chain]);
      lastOfChain[chain] = nodes.size();
    };
    for (const Value read : readsOf(&op)) {
      if (const auto source = numbers.find(read.getDefiningOp()); source != numbers.end())
        node.before.push_back(source->second);
      // The first scan completes a gather by layer for all that follow.
      auto start = read.getDefiningOp<spmd::StartOp>();
      if (start && start.getByLayer() && read == start.getToken()) follow(start);
    }
    if (op.hasTrait<OpTrait::IsTerminator>())
      node.before = llvm::to_vector(llvm::seq(nodes.size()));
    // Users see the outputs in their order.
    if (isa<OutputOp>(op)) follow(nullptr);
    numbers[&op] = nodes.size();
    nodes.push_back(std::move(node));
  }
  for (AssignOp assign : block.getOps<AssignOp>())
    keepOverwritesLate(assign.getVariable(), assign.getValue());
  if (block.mightHaveTerminator()) {
    auto scan = dyn_cast<ScanOp>(block.getParentOp());
    const ValueRange targets = scan ? scan.getCarried() : block.getArguments();
    for (const auto [target, contents] : llvm::zip(targets, block.back().getOperands()))
      keepOverwritesLate(target, contents);
  }
  rankByStarts();
}

/// A wait for what began before the turn does not stall, and may start the next turn's exchange.
ListSchedule::Kind ListSchedule::kindOf(Operation* op) {
  if (auto wait = dyn_cast<spmd::WaitOp>(op))
    return wait.getStartAhead() || wait.getStartByLayer() ? Kind::Free : Kind::Wait;
  if (isa<spmd::StartOp>(op)) return Kind::Start;
  if (isa<LibraryCall, ScanOp, spmd::PipelineOp>(op)) return Kind::Heavy;
  return isa<loop::LaunchOp>(op) ? Kind::Kernel : Kind::Free;
}

/// If the new contents came before a reader of the old, they would have to be copied.
void ListSchedule::keepOverwritesLate(Value target, Value contents) {
  const auto writer = numbers.find(rootOf(contents).getDefiningOp());
  if (writer == numbers.end()) return;
  forEachRead(target, [&](OpOperand& use) {
    const size_t reader =
        numbers.at(writer->first->getBlock()->findAncestorOpInBlock(*use.getOwner()));
    if (reader < writer->second) nodes[writer->second].before.push_back(reader);
  });
}

/// A start that a later product or the next turn needs comes before one that only sends a result
/// off, such as a weight's gradient.
void ListSchedule::rankByStarts() {
  std::vector<bool> isNeeded(nodes.size());
  if (auto scan = dyn_cast<ScanOp>(nodes.back().op->getParentOp())) {
    for (const Value next : scan.getYield()->getOperands().take_front(scan.getNumCarried())) {
      if (const auto source = numbers.find(next.getDefiningOp()); source != numbers.end())
        isNeeded[source->second] = true;
    }
  }
  for (const size_t i : llvm::reverse(llvm::seq(nodes.size()))) {
    Node& node = nodes[i];
    if (node.kind == Kind::Start)
      node.rank = std::min(node.rank, isNeeded[i] ? i : nodes.size() + i);
    for (const size_t source : node.before) {
      nodes[source].rank = std::min(nodes[source].rank, node.rank);
      if (isNeeded[i] || node.kind == Kind::Heavy) isNeeded[source] = true;
    }
  }
}

SmallVector<Operation*> ListSchedule::orderWithin(size_t reach) const {
  Run run(nodes, reach);
  // A link may be slower than its nominal cost, so a wait stays out until something needs it.
  SetVector<Operation*> order;
  const std::function<void(size_t)> emit = [&](size_t i) {
    if (order.contains(nodes[i].op)) return;
    llvm::for_each(nodes[i].before, emit);
    order.insert(nodes[i].op);
  };
  for (size_t count = nodes.size(); count > 0; --count) {
    const size_t i = run.placeNext();
    Operation* op = nodes[i].op;
    if (!isView(op) && (nodes[i].kind != Kind::Wait || op->use_empty())) emit(i);
  }
  llvm::for_each(llvm::seq(nodes.size()), emit);
  return llvm::to_vector(order);
}

}  // namespace meshc
