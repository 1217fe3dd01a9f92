#include "passes/common/chunk_plan.h"

#include "ir/spmd/ops.h"
#include "passes/common/dependencies.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// Each chunk reads the weights again and adds to their gradient, so it must be this much larger.
constexpr int64_t kChunkOverWeights = 4;
/// The other operand and its gradient stay whole, so the result must be this much larger.
constexpr int64_t kResultOverActivations = 8;

/// The most chunks along `dim` that pay.
int64_t countChunks(EinsumOp product, Dimension dim) {
  const int64_t entries = product.getType().getNumElements();
  int64_t smallest = targetOf(product).getChunkEntries();
  if (smallest == 0) return 1;
  for (const Value operand : product->getOperands()) {
    const int64_t own = typeOf(operand).getNumElements();
    if (!has(dimsOf(operand), dim.name)) {
      smallest = std::max(smallest, own * kChunkOverWeights);
    } else if (own > entries / kResultOverActivations) {
      return 1;
    }
  }
  int64_t chunks = std::clamp<int64_t>(entries / smallest, 1, dim.size);
  while (dim.size % chunks != 0) --chunks;
  return chunks;
}

/// Follows the product's result through its block.
class ChunkPlanner {
 public:
  ChunkPlanner(EinsumOp product, StringAttr dim, int64_t chunks) : plan{product, chunks} {
    cuts[product] = dim;
    stages[product] = Stage::InLoop;
    operandCuts[product] = dim;
    plan.dependents.push_back(product);
  }

  std::optional<ChunkPlan> run() {
    for (Operation* op = plan.product->getNextNode(); op != nullptr; op = op->getNextNode()) {
      if (!follow(op)) return std::nullopt;
    }
    for (Operation* op : llvm::reverse(plan.dependents)) {
      if (!needed.contains(op)) continue;
      plan.ops.emplace_back(op, operandCuts.at(op));
      for (const Value operand : op->getOperands()) needed.insert(operand.getDefiningOp());
    }
    if (plan.ops.empty()) return std::nullopt;
    std::ranges::reverse(plan.ops);
    return std::move(plan);
  }

 private:
  /// When a value is known.
  enum class Stage : uint8_t {
    Independent,
    InLoop,
    /// It needs all chunks, as the loss does. A wide value may depend on it, at the price of
    /// another loop that repeats the product.
    AfterLoop,
    /// It sums a wide value over the chunks, or multiplies one. No wide value may depend on it.
    Beyond
  };

  bool follow(Operation* op) {
    Stage stage = Stage::Independent;
    llvm::SmallSetVector<StringAttr, 2> dims;
    bool readsWide = false;
    for (const Value read : readsOf(op)) {
      stage = std::max(stage, stages.lookup(read));
      if (!cuts.contains(read)) continue;
      dims.insert(cuts[read]);
      readsWide |= plan.isWide(read);
    }
    if (stage == Stage::Independent) return true;
    plan.dependents.push_back(op);
    const bool isChunked = dims.size() == 1 && worksOnChunks(op, dims[0], plan.chunks);
    if (readsWide && (!isChunked || stage == Stage::Beyond)) return false;

    const StringAttr cut = isChunked ? resultCut(op, dims[0], plan.chunks) : nullptr;
    const bool givesWide = cut && plan.isWide(op->getResult(0));
    if (isChunked) operandCuts[op] = dims[0];
    if (cut) cuts[op->getResult(0)] = cut;
    if (readsWide && !givesWide && stage == Stage::InLoop) needed.insert(op);
    if (!cut) stage = std::max(stage, readsWide ? Stage::Beyond : Stage::AfterLoop);
    if (isa<LibraryCall>(op)) stage = Stage::Beyond;
    for (const Value result : op->getResults()) stages[result] = stage;
    // A second product's wide result would have to leave the loop.
    return !(readsWide && givesWide && isa<LibraryCall>(op));
  }

  ChunkPlan plan;
  DenseMap<Value, Stage> stages;
  DenseMap<Value, StringAttr> cuts;
  DenseMap<Operation*, StringAttr> operandCuts;
  DenseSet<Operation*> needed;
};

}  // namespace

bool ChunkPlan::isWide(Value value) const {
  return typeOf(value).getNumElements() > typeOf(product->getResult(0)).getNumElements() / 4;
}

bool worksOnChunks(Operation* op, StringAttr dim, int64_t chunks) {
  if (isa<spmd::AllReduceOp, ReshapeOp>(op)) return resultCut(op, dim, chunks) != nullptr;
  // An iota would count from zero in every chunk.
  if (!isa<Fusible, SliceOp, ReduceOp, EinsumOp>(op) || isa<IotaOp>(op)) return false;
  const ShardingRule rule = cast<Shardable>(op).getShardingRule();
  return !has(rule.whole, dim) && !has(rule.ordered, dim);
}

StringAttr resultCut(Operation* op, StringAttr dim, int64_t chunks) {
  const DimsRef result = dimsOf(op->getResult(0));
  if (!isa<ReshapeOp>(op)) return has(result, dim) ? dim : nullptr;
  const int64_t before = elementsBefore(dimsOf(op->getOperand(0)), dim);
  for (const auto [name, size] : result) {
    if (elementsBefore(result, name) == before && size % chunks == 0) return name;
  }
  return nullptr;
}

std::optional<ChunkPlan> planChunks(EinsumOp product) {
  std::optional<ChunkPlan> best;
  // The outermost dimension wins a tie, as its chunks are contiguous.
  for (const Dimension dim : dimsOf(product)) {
    const int64_t chunks = countChunks(product, dim);
    if (chunks <= (best ? best->chunks : 1)) continue;
    if (auto plan = ChunkPlanner(product, dim.name, chunks).run()) best = std::move(plan);
  }
  return best;
}

}  // namespace meshc
