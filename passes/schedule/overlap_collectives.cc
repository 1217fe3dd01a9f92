#include "ir/named/strides.h"
#include "passes/passes.h"
#include "passes/schedule/list_schedule.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_OVERLAPCOLLECTIVES
#include "passes/passes.h.inc"

namespace {

/// Enough kernels for the pieces of a layer to pass each other.
constexpr size_t kLongestReach = 128;

using Order = SmallVector<Operation*>;

Order orderOf(Block& block) { return llvm::to_vector(llvm::make_pointer_range(block)); }

/// Whether `value` lies in memory that is there whatever the order.
bool needsNoRoom(Value value) {
  return isa<ReadOp, InputOp>(value.getDefiningOp()) ||
         llvm::any_of(value.getUsers(), llvm::IsaPred<AssignOp, YieldOp, spmd::FinishOp>);
}

/// The value that was first in the memory of `value`.
Value firstInMemory(Value value) {
  const Value root = rootOf(spmd::beforeWait(rootOf(value)));
  auto start = root.getDefiningOp<spmd::StartOp>();
  if (!start || typeOf(root).isToken()) return root;
  if (!start.getBucket() && start.getKind() != spmd::CollectiveKind::all_reduce) return root;
  return firstInMemory(start.getOperand(cast<OpResult>(root).getResultNumber()));
}

/// The most bytes that the results of these ops hold at once, if no kernel works in place.
double peakOf(ArrayRef<Operation*> order) {
  DenseMap<Value, size_t> lastUses;
  for (const auto [time, op] : llvm::enumerate(order)) {
    auto use = [&](ValueRange values) {
      for (const Value value : values) lastUses[firstInMemory(value)] = time;
    };
    op->walk([&](Operation* inner) { use(inner->getOperands()); });
    auto wait = dyn_cast<spmd::WaitOp>(op);
    if (!wait) continue;
    for (spmd::StartOp start : wait.getStarts()) use(start.getTensors());
  }
  std::vector<double> freed(order.size());
  double live = 0, peak = 0;
  for (const auto [time, op] : llvm::enumerate(order)) {
    for (const Value result : op->getResults()) {
      if (typeOf(result).isToken() || firstInMemory(result) != result || needsNoRoom(result))
        continue;
      live += bytesOf(result);
      freed[lastUses.lookup_or(result, time)] += bytesOf(result);
    }
    const double inner = op->getNumRegions() == 0 ? 0 : peakOf(orderOf(op->getRegion(0).front()));
    peak = std::max(peak, live + inner);
    live -= freed[time];
  }
  return peak;
}

void overlap(Block& block, const NominalCosts& costs, double budget) {
  const ListSchedule schedule(block, costs);
  const double allowed = peakOf(orderOf(block)) + budget;
  for (size_t reach = kLongestReach; reach > 1; reach = reach * 2 / 3) {
    const Order order = schedule.orderWithin(reach);
    if (peakOf(order) > allowed) continue;
    for (Operation* op : order) op->moveBefore(&block, block.end());
    return;
  }
}

struct OverlapCollectivesPass : impl::OverlapCollectivesBase<OverlapCollectivesPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    SetVector<Block*> blocks;
    function.walk([&](spmd::StartOp start) { blocks.insert(start->getBlock()); });
    const int64_t percent = targetOf(function).getOverlapPercent();
    if (blocks.empty() || percent == 0) return markAllAnalysesPreserved();
    double bytes = peakOf(orderOf(*function.getBody()));
    for (ReadOp read : function.getOps<ReadOp>()) bytes += bytesOf(read.getResult());
    const double budget = std::min(bytes / 100 * static_cast<double>(percent), 0x1p62);
    function.setOverlapBudget(function.getOverlapBudget() + static_cast<int64_t>(budget));
    const NominalCosts costs(function);
    for (Block* block : blocks) overlap(*block, costs, budget);
  }
};

}  // namespace
}  // namespace meshc
