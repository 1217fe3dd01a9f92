#include "ir/named/strides.h"
#include "ir/spmd/pipeline.h"
#include "passes/common/gradient_terms.h"
#include "passes/common/loop_results.h"
#include "passes/common/nominal_costs.h"
#include "passes/communicate/buckets.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;
using meshc::spmd::CollectiveKind;

namespace meshc {

#define GEN_PASS_DEF_SUMINLASTMICROBATCH
#include "passes/passes.h.inc"

namespace {

/// The all-reduce or reduce-scatter that alone reads an accumulator.
Operation* sumOf(Value total) {
  if (!total.hasOneUse()) return nullptr;
  Operation* user = *total.user_begin();
  if (isa<ReshapeOp>(user)) return sumOf(user->getResult(0));
  auto sum = dyn_cast<spmd::AllReduceOp>(user);
  const bool sums = sum ? sum.getReduction() == Reduction::sum : isa<spmd::ReduceScatterOp>(user);
  return sums ? user : nullptr;
}

/// Where a task, or each layer in it, hands the accumulator's new contents on.
OpOperand* lastWriteOf(BlockArgument accumulator) {
  if (!accumulator.hasOneUse()) return nullptr;
  auto task = cast<spmd::TaskOp>(*accumulator.user_begin());
  const unsigned part = accumulator.use_begin()->getOperandNumber();
  OpOperand* write = &task.getFinish()->getOpOperand(part);
  OpOperand* layer = stackedInto(write->get());
  if (layer != nullptr && write->get().hasOneUse()) {
    const Value old = task.getBody()->getArgument(part);
    if (!old.hasOneUse() || *old.user_begin() != write->get().getDefiningOp()) return nullptr;
    write = layer;
  }
  return write->get().hasOneUse() && write->get().getDefiningOp<AddOp>() ? write : nullptr;
}

/// Whether each member's block of what `write` hands on is one stretch of memory.
bool scattersInPlace(spmd::ReduceScatterOp scatter, const OpOperand& write) {
  const DimsRef whole = dimsOf(scatter.getX());
  return elementsBefore(whole, scatter.getDimAttr()) * typeOf(write.get()).getNumElements() ==
         numElements(whole);
}

struct Bucket {
  SmallVector<OpOperand*> writes;
  int64_t bytes = 0;
};
using Exchange = std::pair<CollectiveKind, Attribute>;

void start(Exchange exchange, Bucket& bucket) {
  const auto writes = std::exchange(bucket, {}).writes;
  if (writes.empty()) return;
  const auto totals = llvm::map_to_vector(writes, [](OpOperand* write) { return write->get(); });
  named::Builder b(totals.back().getDefiningOp());
  b.setInsertionPointAfterValue(totals.back());
  auto started = spmd::StartOp::create(b, exchange.first, totals, ValueRange(totals).getTypes(),
                                       cast<DenseI64ArrayAttr>(exchange.second).asArrayRef());
  started.setBucket(true);
  started.setLast(true);
  for (const auto [write, sum] : llvm::zip(writes, started.getBuffers())) write->set(sum);
}

/// A bucket starts when it is full, before a scan, and at the end.
void startBuckets(Block& block, const DenseMap<Operation*, Exchange>& exchanges) {
  llvm::MapVector<Exchange, Bucket> buckets;
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<ScanOp>(op) || op == block.getTerminator()) {
      for (auto& [exchange, bucket] : buckets) start(exchange, bucket);
    }
    if (!exchanges.contains(op)) continue;
    Bucket& bucket = buckets[exchanges.at(op)];
    bucket.writes.push_back(&*op->use_begin());
    bucket.bytes += typeOf(op->getResult(0)).getBytes();
    if (isFullBucket(bucket.writes.size(), bucket.bytes)) start(exchanges.at(op), bucket);
  }
}

/// The sums of the accumulators that each block completes, and where it hands those on.
using Sums = SmallVector<std::pair<Operation*, OpOperand*>>;

llvm::MapVector<Block*, Sums> sumsOf(spmd::PipelineOp pipeline, const DenseSet<Value>& gradients) {
  llvm::MapVector<Block*, Sums> sums;
  for (const OpResult total : pipeline.getResults().take_front(pipeline.getInits().size())) {
    Operation* sum = gradients.contains(total) && elementOf(total).isF32() ? sumOf(total) : nullptr;
    if (sum == nullptr) continue;
    OpOperand* write = lastWriteOf(pipeline.getBody()->getArgument(total.getResultNumber()));
    auto scatter = dyn_cast<spmd::ReduceScatterOp>(sum);
    if (write == nullptr || (scatter && !scattersInPlace(scatter, *write))) continue;
    // What lies outside the stacks is summed over the stages too.
    const Axes axes = spmd::axesOf(sum);
    if (std::ranges::find_first_of(axes, pipeline.getAxes()) != axes.end()) continue;
    sums[write->getOwner()->getBlock()].emplace_back(sum, write);
  }
  return sums;
}

/// Sums that queue up hold back a stage's other exchanges, and with them all earlier stages.
bool keepsPace(Operation* scan, const Sums& sums, const NominalCosts& costs) {
  double sending = 0;
  for (Operation* sum : llvm::make_first_range(sums)) sending += costs.ofExchange(sum);
  const auto chunks = static_cast<double>(scan->getParentOfType<ProgramOp>().getInterleave());
  return sending / chunks <= costs.ofComputing(scan);
}

void sumInPlace(Block& block, const Sums& sums) {
  DenseMap<Operation*, Exchange> exchanges;
  for (const auto& [sum, write] : sums) {
    named::Builder b(sum);
    const Axes axes = spmd::axesOf(sum);
    auto scatter = dyn_cast<spmd::ReduceScatterOp>(sum);
    exchanges[write->get().getDefiningOp()] = {
        scatter ? CollectiveKind::reduce_scatter : CollectiveKind::all_reduce,
        b.getDenseI64ArrayAttr(axes)};
    Value summed = sum->getOperand(0);
    if (scatter)
      summed = spmd::OwnSliceOp::create(b, scatter.getType(), summed, axes, scatter.getDimAttr());
    IRRewriter(b).replaceOp(sum, summed);
  }
  startBuckets(block, exchanges);
}

/// One call for a whole chunk of layers, which travels while the stage's other chunks run.
void sumWholeChunk(Operation* scan, const Sums& sums) {
  llvm::MapVector<Attribute, Bucket> buckets;
  for (const auto& [op, write] : sums) {
    auto sum = dyn_cast<spmd::AllReduceOp>(op);
    if (!sum || buckets[sum.getAxesAttr()].writes.size() == kMostTensorsInBucket) continue;
    buckets[sum.getAxesAttr()].writes.push_back(
        &*scan->getResult(write->getOperandNumber()).use_begin());
    IRRewriter(sum).replaceOp(sum, sum.getX());
  }
  for (auto& [axes, bucket] : buckets) start({CollectiveKind::all_reduce, axes}, bucket);
}

struct SumInLastMicrobatchPass : impl::SumInLastMicrobatchBase<SumInLastMicrobatchPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    // An accumulator cannot travel in place in another precision.
    if (function.getProgram().getReducePrecision() != Precision::f32 ||
        targetOf(function).getOverlapPercent() == 0) {
      return markAllAnalysesPreserved();
    }
    const DenseSet<Value> gradients = gradientTerms(function);
    const NominalCosts costs(function);
    for (spmd::PipelineOp pipeline : llvm::to_vector(function.getOps<spmd::PipelineOp>())) {
      for (const auto& [block, sums] : sumsOf(pipeline, gradients)) {
        Operation* loop = block->getParentOp();
        if (pipeline.getAxes().empty() || keepsPace(loop, sums, costs)) {
          sumInPlace(*block, sums);
        } else if (isa<ScanOp>(loop)) {
          sumWholeChunk(loop, sums);
        }
      }
    }
  }
};

}  // namespace
}  // namespace meshc
