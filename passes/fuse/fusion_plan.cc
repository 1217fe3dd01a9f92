#include "passes/fuse/fusion_plan.h"

#include "ir/named/strides.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// These bound a kernel's code and its parameters, however long a model unrolls.
constexpr size_t kMaxMembers = 16, kMaxLeaves = 16, kMaxDepth = 64;
constexpr size_t kReadersTried = 4, kMaxSearched = 64;
/// A row is one thread's or one block's work. A few long ones would leave the machine idle.
constexpr int64_t kFewRows = 16, kLongRow = 65536;
/// Sums over the rows of a kernel that works along them are kept in registers, in f32, by whole
/// warps.
constexpr int64_t kFewestSums = 256, kMostSums = 8192, kMostSummedRows = 256,
                  kMostSummedTensors = 3;
/// Each part is then one block, which takes its rows in turn.
constexpr int64_t kFewestPartsOfRows = 200;
/// A value that is read this often for each of its entries is a table.
constexpr int64_t kReadsOfTable = 4;

bool readsElsewhere(OpOperand& use) {
  auto op = dyn_cast<Fusible>(use.getOwner());
  return op && op.readsElsewhere(use.getOperandNumber());
}

LoopGroup groupOf(Value anchor) {
  if (auto partial = anchor.getDefiningOp<PartialReduceOp>())
    return {{anchor}, Dims(dimsOf(partial.getX())), partial.getReducedDims(), {partial.getParts()}};
  auto reduce = anchor.getDefiningOp<ReduceOp>();
  if (!reduce) return {{anchor}, Dims(dimsOf(anchor))};
  return {{anchor}, Dims(dimsOf(reduce.getX())), reduce.getReducedDims()};
}

bool isReducedAlongRows(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return isa<ReduceOp>(user) && groupOf(user->getResult(0)).reducesInnermost();
  });
}

/// Whether a kernel that reduces is also a good place to write whole tensors.
bool sweepsWell(const LoopGroup& reducing, TargetAttr target) {
  const int64_t columns = numElements(reducing.columns),
                rows = numElements(reducing.domain) / columns;
  if (!reducing.reducesInnermost())
    return !reducing.parts.empty() ||
           (target.getBusyColumnSums() != 0 && rows >= target.getBusyColumnSums());
  return columns < kLongRow || rows >= kFewRows;
}

/// Whether a kernel that reduces along its rows can also make the partial sums of `across`, as a
/// norm's backward pass makes those of its weight's gradient.
bool sumsBeside(const LoopGroup& along, const LoopGroup& across) {
  const Dims columns = withoutUnits(along.columns);
  if (across.parts.empty() || across.reducesInnermost() || !along.reducesInnermost() ||
      columns != withoutUnits(without(across.domain, across.columns)) || columns.size() != 1 ||
      columns[0].size < kFewestSums || columns[0].size > kMostSums ||
      numElements(across.parts) < kFewestPartsOfRows ||
      numElements(across.columns) > numElements(across.parts) * kMostSummedRows) {
    return false;
  }
  int64_t sums = 0;
  for (const Value member : llvm::concat<const Value>(along.members, across.members)) {
    auto partial = member.getDefiningOp<PartialReduceOp>();
    if (!partial) continue;
    if (partial.getReduction() != Reduction::sum || !elementOf(member).isF32()) return false;
    ++sums;
  }
  return sums <= kMostSummedTensors;
}

bool fits(const LoopGroup& group, const LoopGroup& added, TargetAttr target) {
  if (group.members.size() == kMaxMembers) return false;
  if (added.columns.empty() && !group.columns.empty() &&
      sameSet(added.domain, without(group.domain, group.columns))) {
    return !group.dividesColumns();
  }
  if (!sameSet(added.domain, group.domain)) return false;
  if (group.columns.empty()) return added.columns.empty() || sweepsWell(added, target);
  if (added.columns.empty()) return sweepsWell(group, target);
  if (sumsBeside(group, added) || sumsBeside(added, group)) return true;
  return sameSet(added.columns, group.columns) &&
         added.parts == (group.dividesColumns() ? group.parts : Dims());
}

/// Adds each anchor, in program order, to a kernel that it shares data with, if no cycle results.
class Planner {
 public:
  Planner(Block& block, const Anchors& anchors)
      : block(block), anchors(anchors), target(targetOf(block.getParentOp())) {}

  std::vector<Task> run() {
    for (Operation& op : block) {
      if (!isLoopOp(&op)) {
        addOpaque(&op);
      } else if (anchors.contains(op.getResult(0))) {
        addAnchor(op.getResult(0));
      }
    }
    std::vector<Task> order;
    BitVector done(nodes.size());
    const SetVector<size_t> lastTurns(turns.rbegin(), turns.rend());
    for (const size_t node : llvm::reverse(lastTurns)) appendInOrder(node, done, order);
    return order;
  }

 private:
  struct Node {
    Task task;
    SetVector<size_t> needs, neededBy;
  };

  void addOpaque(Operation* op) {
    const size_t node = nodes.size();
    nodes.push_back({op});
    turns.push_back(node);
    op->walk([&](Operation* nested) {
      for (const Value operand : nested->getOperands()) addRead(node, operand);
    });
    for (const Value result : op->getResults()) producers[result] = node;
  }

  void addAnchor(Value anchor) {
    LoopGroup added = groupOf(anchor);
    const Anchors::Leaves& leaves = anchors.leavesOf(anchor);
    const bool isSmall = numElements(added.domain) <= target.getLaunchBoundEntries();
    std::optional<size_t> found = firstThatTakes(added, leaves, kernelsSharingData(added, leaves));
    if (!found && isSmall) {
      // A launch is saved, and the kernel waits for its new member rather than hurry that.
      found = firstThatTakes(added, leaves, smallKernelsLike(added));
      if (found) turns.push_back(*found);
    }
    const size_t node = found.value_or(nodes.size());
    if (!found) {
      nodes.push_back({added});
      turns.push_back(node);
      if (isSmall) small.push_back(node);
    } else {
      auto& group = std::get<LoopGroup>(nodes[node].task);
      group.members.push_back(anchor);
      if (!added.columns.empty() &&
          (group.columns.empty() || (group.dividesColumns() && added.parts.empty()))) {
        group.domain = added.domain;
        group.columns = added.columns;
      }
      if (!added.parts.empty()) group.parts = added.parts;
    }
    for (const auto& [leaf, elsewhere] : leaves) {
      addRead(node, leaf);
      readers[leaf].insert(node);
    }
    producers[anchor] = node;
  }

  void addRead(size_t reader, Value value) {
    const auto producer = producers.find(value);
    if (producer == producers.end() || producer->second == reader) return;
    nodes[reader].needs.insert(producer->second);
    nodes[producer->second].neededBy.insert(reader);
    if (auto* group = std::get_if<LoopGroup>(&nodes[producer->second].task)) {
      group->outputs.insert(value);
    }
  }

  /// The newest producer first, then kernels that read one of the same large tensors.
  SmallVector<size_t> kernelsSharingData(const LoopGroup& added, const Anchors::Leaves& leaves) {
    SmallVector<size_t> candidates;
    for (const auto& [leaf, elsewhere] : leaves) {
      if (producers.contains(leaf)) candidates.push_back(producers[leaf]);
    }
    llvm::sort(candidates, std::greater());
    for (const auto& [leaf, elsewhere] : leaves) {
      if (!covers(dimsOf(leaf), added.domain)) continue;
      llvm::append_range(candidates,
                         llvm::reverse(readers[leaf].getArrayRef().take_back(kReadersTried)));
    }
    if (target.getBusyColumnSums() == 0 || isReducedAlongRows(added.members[0])) return candidates;
    // In a kernel that sums down the columns, such sums of the new value will cost no read.
    std::ranges::stable_partition(candidates, [&](size_t node) {
      const auto* group = std::get_if<LoopGroup>(&nodes[node].task);
      return group != nullptr && !group->columns.empty() && !group->reducesInnermost();
    });
    return candidates;
  }

  /// The newest first. One that walks the same dimensions in another order would stride.
  SmallVector<size_t> smallKernelsLike(const LoopGroup& added) const {
    return llvm::filter_to_vector(
        llvm::reverse(ArrayRef(small).take_back(kMaxSearched)), [&](size_t node) {
          const Dims& domain = std::get<LoopGroup>(nodes[node].task).domain;
          return domain == added.domain || !sameSet(domain, added.domain);
        });
  }

  std::optional<size_t> firstThatTakes(const LoopGroup& added, const Anchors::Leaves& leaves,
                                       ArrayRef<size_t> candidates) {
    for (const size_t node : candidates) {
      const auto* group = std::get_if<LoopGroup>(&nodes[node].task);
      // A loss's denominator must not wait for its numerator, or neither could its gradient.
      if (group != nullptr &&
          anchors.followsFromInputs(group->members[0]) ==
              anchors.followsFromInputs(added.members[0]) &&
          fits(*group, added, target) && !waitsFor(leaves, node)) {
        return node;
      }
    }
    return std::nullopt;
  }

  /// Whether one of `leaves` may be readable only once the whole of `kernel` has run. A kernel that
  /// much already waits for is too far back to be worth the search.
  bool waitsFor(const Anchors::Leaves& leaves, size_t kernel) {
    SetVector<size_t> later;
    later.insert(kernel);
    for (size_t i = 0; i < later.size(); ++i) {
      if (later.size() + nodes[later[i]].neededBy.size() > kMaxSearched) return true;
      later.insert_range(nodes[later[i]].neededBy);
    }
    return llvm::any_of(leaves, [&](const auto& entry) {
      const auto producer = producers.find(entry.first);
      if (producer == producers.end()) return false;
      return producer->second == kernel ? entry.second : later.contains(producer->second);
    });
  }

  void appendInOrder(size_t node, BitVector& done, std::vector<Task>& order) {
    if (done[node]) return;
    done.set(node);
    auto needs = llvm::to_vector(nodes[node].needs);
    llvm::sort(needs);
    for (const size_t need : needs) appendInOrder(need, done, order);
    order.push_back(std::move(nodes[node].task));
  }

  Block& block;
  const Anchors& anchors;
  TargetAttr target;
  std::vector<Node> nodes;
  /// A node runs at the last of its turns, unless another needs it sooner.
  std::vector<size_t> turns;
  std::vector<size_t> small;
  DenseMap<Value, size_t> producers;
  DenseMap<Value, SetVector<size_t>> readers;
};

}  // namespace

Anchors::Anchors(FunctionOp function) {
  DenseMap<Value, size_t> depths;
  function.walk([&](Operation* op) {
    if (!isa<ReadOp>(op) && op->getNumRegions() == 0 &&
        llvm::all_of(op->getOperands(), [&](Value x) { return followsFromInputs(x); })) {
      fromInputs.insert_range(op->getResults());
    }
    if (!isLoopOp(op)) return;
    Leaves own;
    size_t depth = 1;
    for (OpOperand& use : op->getOpOperands()) {
      const auto inner = leaves.find(use.get());
      if (inner == leaves.end() || contains(use.get())) {
        own[use.get()] |= readsElsewhere(use);
        continue;
      }
      for (const auto& [leaf, elsewhere] : inner->second) own[leaf] |= elsewhere;
      if (costly.contains(use.get())) costly.insert(op->getResult(0));
      depth = std::max(depth, depths[use.get()] + 1);
    }
    if (op->hasTrait<Transcendental>() || isa<RandomOp>(op)) costly.insert(op->getResult(0));
    const bool isLarge = depth >= kMaxDepth || own.size() >= kMaxLeaves;
    depths[op->getResult(0)] = depth;
    leaves[op->getResult(0)] = std::move(own);
    if (isLarge || mustBeComputedOnce(op)) anchors.insert(op->getResult(0));
  });
}

bool Anchors::mustBeComputedOnce(Operation* op) const {
  const Value result = op->getResult(0);
  bool repeated = false;
  for (OpOperand& use : result.getUses()) {
    Operation* user = use.getOwner();
    if (!isLoopOp(user) || readsElsewhere(use)) return true;
    repeated |= user != *result.user_begin() || user->getBlock() != op->getBlock();
  }
  if (isa<ReduceOp, PartialReduceOp>(op) || isTable(result)) return true;
  // A table that is gathered from is read only where the result has entries.
  const int64_t entries = typeOf(result).getNumElements();
  double bytesRead = 0;
  for (const auto& [leaf, elsewhere] : leavesOf(result)) {
    bytesRead += std::min(typeOf(leaf).getNumElements(), entries) * typeOf(leaf).getElementBytes();
  }
  const double worthStoring = static_cast<double>(targetOf(op).getRecomputePercent()) / 100;
  return repeated && bytesRead > worthStoring * typeOf(result).getBytes();
}

/// Rotary sines, for example. They read no memory, so no count of bytes would store them.
bool Anchors::isTable(Value value) const {
  const int64_t entries = typeOf(value).getNumElements();
  if (entries == 1 || !costly.contains(value) || !followsFromInputs(value)) return false;
  const double runs = repeatsOf(value.getDefiningOp()) * static_cast<double>(entries);
  return llvm::any_of(value.getUsers(), [&](Operation* user) {
    return repeatsOf(user) * entriesOf(dimsOf(user->getResult(0))) >= kReadsOfTable * runs;
  });
}

bool LoopGroup::reducesInnermost() const {
  const Dims loops = withoutUnits(domain);
  return !loops.empty() && has(columns, loops.back().name);
}

std::vector<Task> planFusion(Block& block, const Anchors& anchors) {
  return Planner(block, anchors).run();
}

}  // namespace meshc
