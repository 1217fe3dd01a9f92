#include "passes/communicate/piece_plan.h"

#include "ir/named/strides.h"
#include "ir/spmd/ops.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// More than a layer has. It keeps the search linear in the size of an unrolled model.
constexpr size_t kMostOpsReached = 512;

bool canCut(Value value, Cut cut, int64_t pieces) {
  return has(dimsOf(value), cut.dim) && sizeAlong(value, cut.dim) % (cut.outer * pieces) == 0;
}

/// The cut of `to` that takes the same entries as `cut` of its reshape `from`.
std::optional<Cut> reshapedCut(Value from, Value to, Cut cut, int64_t pieces) {
  const int64_t stretches = elementsBefore(dimsOf(from), cut.dim) * cut.outer;
  for (const Dimension dim : dimsOf(to)) {
    const int64_t before = elementsBefore(dimsOf(to), dim.name);
    if (stretches % before == 0 && canCut(to, {dim.name, stretches / before}, pieces))
      return Cut{dim.name, stretches / before};
  }
  return std::nullopt;
}

bool isHeavy(Operation* op) { return isa<EinsumOp>(op) || spmd::isCollective(op); }

llvm::iterator_range<Block::iterator> opsAround(Operation* op) {
  Block::iterator begin(op), end(op);
  for (size_t i = 0; i < kMostOpsReached; ++i) {
    if (begin != op->getBlock()->begin()) --begin;
    if (end != op->getBlock()->end()) ++end;
  }
  return {begin, end};
}

class PiecePlanner {
 public:
  PiecePlanner(int64_t pieces, const PieceContext& context)
      : plan{pieces}, context(context), costs(context.costs) {}

  PiecePlan run(Operation* collective, Cut cut) {
    block = collective->getBlock();
    reach(collective, cut, /*backward=*/false);
    if (reached.empty()) return std::move(plan);
    for (size_t i = 0; i < reached.size(); ++i) {
      const auto [op, cuts] = reached.getArrayRef()[i];
      for (const Value operand : op->getOperands()) {
        if (has(dimsOf(operand), cuts.operands.dim))
          reach(operand.getDefiningOp(), cuts.operands, /*backward=*/true);
      }
      for (Operation* user : op->getUsers()) reach(user, cuts.result, /*backward=*/false);
    }
    keepWhatLiesBetweenHeavyOps();
    keepWhatSharesPiecesWith(collective);
    for (const Value copied : copiedValues()) plan.copiedBytes += typeOf(copied).getBytes();
    const double cost = costOfPieces();
    plan.gain = hiddenTime(cost) - cost;
    return std::move(plan);
  }

 private:
  void reach(Operation* op, Cut cut, bool backward) {
    if (op == nullptr || op->getBlock() != block || reached.contains(op) ||
        context.excluded.contains(op) || reached.size() == kMostOpsReached)
      return;
    const std::optional<Cut> other = cutThrough(op, cut, plan.pieces, backward);
    if (!other) return;
    const int64_t entries = typeOf(op->getResult(0)).getNumElements() / plan.pieces;
    if (isa<EinsumOp>(op) && entries < targetOf(op).getPieceEntries()) return;
    reached[op] = backward ? PiecePlan::Cuts{*other, cut} : PiecePlan::Cuts{cut, *other};
  }

  /// Whether `user` can take the pieces of `source` as they are.
  bool takesPieces(Operation* user, Operation* source) const {
    return reached.contains(user) && reached.contains(source) &&
           reached.lookup(user).operands == reached.lookup(source).result;
  }

  void keepWhatLiesBetweenHeavyOps() {
    auto ops = llvm::to_vector(llvm::make_first_range(reached));
    llvm::sort(ops, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
    DenseSet<Operation*> leading;
    for (Operation* op : llvm::reverse(ops)) {
      auto leads = [&](Operation* user) { return leading.contains(user) && takesPieces(user, op); };
      if (isHeavy(op) || llvm::any_of(op->getUsers(), leads)) leading.insert(op);
    }
    for (Operation* op : ops) {
      if (leading.contains(op) && (isHeavy(op) || !sourcesOf(op).empty()))
        plan.ops[op] = reached[op];
    }
  }

  void keepWhatSharesPiecesWith(Operation* collective) {
    SetVector<Operation*> connected;
    connected.insert(collective);
    for (size_t i = 0; i < connected.size(); ++i) {
      Operation* op = connected[i];
      connected.insert_range(sourcesOf(op));
      for (Operation* user : op->getUsers()) {
        if (plan.ops.contains(user) && takesPieces(user, op)) connected.insert(user);
      }
    }
    plan.ops.remove_if([&](const auto& entry) { return !connected.contains(entry.first); });
  }

  SmallVector<Operation*> sourcesOf(Operation* op) const {
    SmallVector<Operation*> sources;
    for (const Value operand : op->getOperands()) {
      Operation* source = operand.getDefiningOp();
      if (plan.ops.contains(source) && takesPieces(op, source)) sources.push_back(source);
    }
    return sources;
  }

  /// The weights' gradients that do not need the plan's last exchange, less what the block's
  /// earlier exchanges take of them.
  double fillerTime() const {
    auto ops = llvm::make_first_range(llvm::reverse(plan.ops));
    Operation* last = *llvm::find_if(ops, spmd::isCollective);
    DenseSet<Operation*> dependents{last};
    double time = 0;
    for (Operation& op : opsAround(last)) {
      auto isLate = [&](Value x) { return dependents.contains(x.getDefiningOp()); };
      if (context.excluded.contains(&op) && op.use_empty()) continue;
      if (llvm::any_of(op.getOperands(), isLate)) {
        dependents.insert(&op);
      } else if (isa<EinsumOp>(op) && context.gradients.contains(op.getResult(0))) {
        time += costs.ofComputing(&op);
      } else if (spmd::isCollective(&op) && !context.excluded.contains(&op) &&
                 !plan.ops.contains(&op) && op.isBeforeInBlock(last)) {
        time -= costs.ofExchange(&op);
      }
    }
    return std::max(time, 0.0);
  }

  /// Fillers hide an exchange without pieces, unless it comes before all products.
  double hiddenTime(double cost) const {
    double products = 0, first = 0, later = 0;
    DenseSet<Operation*> afterProduct;
    for (Operation* op : llvm::make_first_range(plan.ops)) {
      auto isAfterProduct = [&](Operation* source) { return afterProduct.contains(source); };
      if (isa<EinsumOp>(op) || llvm::any_of(sourcesOf(op), isAfterProduct)) afterProduct.insert(op);
      if (spmd::isCollective(op)) (isAfterProduct(op) ? later : first) += costs.ofExchange(op);
      products += costs.ofComputing(op);
    }
    if (std::min(products, first + later) <= cost) return 0;
    const double exposed = first + std::max(later - fillerTime(), 0.0);
    return std::min(exposed, products) * (1 - 1 / static_cast<double>(plan.pieces));
  }

  /// Results that are needed whole, and operands whose pieces are no one stretch of memory.
  SmallVector<Value> copiedValues() const {
    SmallVector<Value> copied;
    for (const auto& [op, cuts] : plan.ops) {
      auto readsWhole = [&](Operation* user) { return !plan.ops.contains(user); };
      if (llvm::any_of(op->getUsers(), readsWhole)) copied.push_back(op->getResult(0));
      if (!isHeavy(op)) continue;
      for (const Value operand : op->getOperands()) {
        if (has(dimsOf(operand), cuts.operands.dim) &&
            !plan.ops.contains(operand.getDefiningOp()) &&
            elementsBefore(dimsOf(operand), cuts.operands.dim) * cuts.operands.outer > 1) {
          copied.push_back(operand);
        }
      }
    }
    return copied;
  }

  /// More launches, weights that are read again, and the copies.
  double costOfPieces() const {
    const auto more = static_cast<double>(plan.pieces - 1);
    double cost = 0;
    for (const Value copied : copiedValues()) cost += costs.ofCopying(copied);
    for (const auto& [op, cuts] : plan.ops) {
      if (!isHeavy(op)) continue;
      // Each brings about one kernel with it.
      cost += more * 2 * costs.ofLaunch();
      for (const Value operand : op->getOperands()) {
        if (!has(dimsOf(operand), cuts.operands.dim)) cost += more * costs.ofCopying(operand) / 2;
      }
    }
    return cost;
  }

  PiecePlan plan;
  const PieceContext& context;
  const NominalCosts& costs;
  Block* block = nullptr;
  llvm::MapVector<Operation*, PiecePlan::Cuts> reached;
};

}  // namespace

std::optional<Cut> cutThrough(Operation* op, Cut cut, int64_t pieces, bool backward) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0) return std::nullopt;
  const Value result = op->getResult(0);
  if (isa<ReshapeOp, spmd::AllReduceOp, spmd::AllGatherOp, spmd::ReduceScatterOp, spmd::AllToAllOp>(
          op)) {
    const Value from = backward ? result : op->getOperand(0),
                to = backward ? op->getOperand(0) : result;
    if (!canCut(from, cut, pieces)) return std::nullopt;
    if (isa<ReshapeOp>(op)) return reshapedCut(from, to, cut, pieces);
    // Stretches keep their length, and there are more or fewer of them.
    const int64_t stretch = sizeAlong(from, cut.dim) / cut.outer, size = sizeAlong(to, cut.dim);
    return size % stretch == 0 ? std::optional(Cut{cut.dim, size / stretch}) : std::nullopt;
  }
  if (!isa<Fusible, SliceOp, ReduceOp, EinsumOp>(op) || !canCut(result, cut, pieces))
    return std::nullopt;
  auto product = dyn_cast<EinsumOp>(op);
  if (product && product.getBias() && has(dimsOf(product.getBias()), cut.dim)) return std::nullopt;
  const ShardingRule rule = cast<Shardable>(op).getShardingRule();
  return has(rule.whole, cut.dim) || has(rule.ordered, cut.dim) ? std::nullopt : std::optional(cut);
}

std::optional<PiecePlan> planPieces(Operation* collective, const PieceContext& context) {
  std::optional<PiecePlan> best;
  for (const auto [name, size] : dimsOf(collective->getOperand(0))) {
    const Cut cut{name, std::max<int64_t>(size / sizeAlong(collective->getResult(0), name), 1)};
    for (const int64_t pieces : {2, 4}) {
      PiecePlan plan = PiecePlanner(pieces, context).run(collective, cut);
      if (plan.gain > (best ? best->gain : 0)) best = std::move(plan);
    }
  }
  return best;
}

}  // namespace meshc
