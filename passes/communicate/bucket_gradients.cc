#include "mlir/Analysis/TopologicalSortUtils.h"
#include "passes/common/casts.h"
#include "passes/common/dependencies.h"
#include "passes/common/gradient_terms.h"
#include "passes/communicate/buckets.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_BUCKETGRADIENTS
#include "passes/passes.h.inc"

namespace {

/// A shorter tensor takes about as long to send as a call takes to begin.
constexpr int64_t kSmallBytes = int64_t{256} << 10;

/// A call that can round to `element` itself needs no cast.
Value inTravelType(Expr term, Type element) {
  auto call = term.value.getDefiningOp<LibraryCall>();
  if (!call || !call.canSkipRounding() || !term.value.hasOneUse() ||
      elementOf(call.getMultiplicands().front()->get()) != element) {
    return narrow(term, element);
  }
  term.value.setType(NamedType::get(element, dimsOf(term)));
  return term;
}

void scatterIn(spmd::ReduceScatterOp op, Type travelType) {
  if (travelType.isF32()) return;
  named::Builder b(op);
  op.getXMutable().assign(inTravelType(b(op.getX()), travelType));
  changeResultType(op.getResult(), travelType);
}

/// Gives the small reduce-scatters of `block` one call, in the place of the last.
void shareCalls(Block& block, const DenseSet<Operation*>& scatters) {
  llvm::MapVector<Attribute, SmallVector<spmd::ReduceScatterOp>> groups;
  DenseSet<Operation*> dependents;
  for (Operation& op : block) {
    auto scatter = dyn_cast<spmd::ReduceScatterOp>(op);
    if (llvm::any_of(readsOf(&op),
                     [&](Value x) { return dependents.contains(x.getDefiningOp()); })) {
      dependents.insert(&op);
    } else if (scatters.contains(&op) && typeOf(scatter.getX()).getBytes() < kSmallBytes) {
      dependents.insert(&op);
      groups[scatter.getAxesAttr()].push_back(scatter);
    }
  }
  for (const auto& group : llvm::make_second_range(groups)) {
    for (ArrayRef<spmd::ReduceScatterOp> rest = group; rest.size() > 1;) {
      auto sharing = llvm::to_vector(rest.take_front(kMostTensorsInBucket));
      rest = rest.drop_front(sharing.size());
      named::Builder b(sharing.back());
      const auto terms = llvm::map_to_vector(sharing, [](auto op) -> Value { return op.getX(); });
      const auto types = llvm::map_to_vector(sharing, [](auto op) -> Type { return op.getType(); });
      auto start = spmd::StartOp::create(b, spmd::CollectiveKind::reduce_scatter, terms, types,
                                         sharing.back().getAxes());
      auto wait = spmd::WaitOp::create(b, types, start.getBuffers(), start.getToken());
      for (auto [scatter, shard] : llvm::zip(sharing, wait.getResults())) {
        scatter.replaceAllUsesWith(shard);
        scatter.erase();
      }
    }
  }
  if (!groups.empty()) sortTopologically(&block);
}

/// Walks one block in order, with the buckets that are filling and the tensors that are in flight.
class Bucketer {
 public:
  Bucketer(const DenseSet<Value>& gradients, Type travelType)
      : gradients(gradients), travelType(travelType) {}

  void run(Block& block) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (isa<ScanOp, YieldOp>(op) || readsAny(op, filling)) startAll();
      if (!isa<YieldOp>(op) && readsAny(op, inFlight)) waitBefore(op);
      if (auto sum = dyn_cast<spmd::AllReduceOp>(op); sum && canTravel(sum)) {
        add(sum);
      } else if (isa<ScanOp>(op) && isa<FunctionOp>(block.getParentOp())) {
        enter(cast<ScanOp>(op));
      }
    }
  }

 private:
  struct Bucket {
    SmallVector<spmd::AllReduceOp> sums;
    int64_t bytes = 0;
  };

  template <class Values>
  static bool readsAny(Operation* op, const Values& values) {
    return llvm::any_of(readsOf(op), [&](Value read) { return values.contains(read); });
  }

  /// In a layer, nothing but the scan's stacking may touch a tensor in flight.
  bool canTravel(spmd::AllReduceOp sum) const {
    if (!gradients.contains(sum) || sum.getReduction() != Reduction::sum ||
        !elementOf(sum).isF32()) {
      return false;
    }
    auto scan = dyn_cast<ScanOp>(sum->getParentOp());
    if (!scan) return true;
    OpOperand& use = *sum->use_begin();
    return sum->hasOneUse() && use.getOwner() == scan.getYield() &&
           use.getOperandNumber() >= scan.getNumCarried();
  }

  void add(spmd::AllReduceOp sum) {
    Bucket& bucket = buckets[sum.getAxesAttr()];
    bucket.sums.push_back(sum);
    filling.insert(sum);
    bucket.bytes += NamedType::get(travelType, dimsOf(sum)).getBytes();
    if (isFullBucket(bucket.sums.size(), bucket.bytes)) start(bucket);
  }

  void startAll() {
    for (auto& [axes, bucket] : buckets) start(bucket);
  }

  void start(Bucket& bucket) {
    auto sums = std::exchange(bucket, {}).sums;
    if (sums.empty()) return;
    named::Builder b(sums.back());
    const auto terms = llvm::map_to_vector(
        sums, [&](spmd::AllReduceOp sum) { return inTravelType(b(sum.getX()), travelType); });
    auto started = spmd::StartOp::create(b, spmd::CollectiveKind::all_reduce, terms,
                                         ValueRange(terms).getTypes(), sums.back().getAxes());
    started.setBucket(true);
    tokens.push_back(started.getToken());
    for (auto [sum, result] : llvm::zip(sums, started.getBuffers())) {
      filling.erase(sum);
      inFlight.insert(result);
      sum.replaceAllUsesWith(result);
      sum.erase();
    }
  }

  void enter(ScanOp scan) {
    Bucketer layer(gradients, travelType);
    layer.run(*scan.getBody());
    if (layer.tokens.empty()) return;
    IRRewriter rewriter(scan);
    scan = scan.alsoStacking(rewriter, layer.tokens);
    llvm::append_range(tokens, scan.getResults().take_back(layer.tokens.size()));
    for (auto [slice, stack] : llvm::zip(scan.getYield()->getOperands(), scan.getResults())) {
      if (layer.inFlight.contains(slice)) inFlight.insert(stack);
    }
  }

  void waitBefore(Operation* reader) {
    startAll();
    named::Builder b(reader);
    const auto tensors = inFlight.takeVector();
    auto wait =
        spmd::WaitOp::create(b, ValueRange(tensors).getTypes(), tensors, std::exchange(tokens, {}));
    for (auto [started, summed] : llvm::zip(tensors, wait.getResults())) {
      Value(started).replaceAllUsesExcept(widen(b(summed)), wait);
    }
  }

  const DenseSet<Value>& gradients;
  Type travelType;
  llvm::MapVector<Attribute, Bucket> buckets;
  DenseSet<Value> filling;
  SetVector<Value> inFlight;
  SmallVector<Value> tokens;
};

struct BucketGradientsPass : impl::BucketGradientsBase<BucketGradientsPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    const DenseSet<Value> gradients = gradientTerms(function);
    const Type travelType = floatType(&getContext(), function.getProgram().getReducePrecision());
    DenseSet<Operation*> scatters;
    SetVector<Block*> blocks;
    function.walk([&](spmd::ReduceScatterOp op) {
      if (!gradients.contains(op) || !elementOf(op).isF32()) return;
      scatterIn(op, travelType);
      scatters.insert(op);
      blocks.insert(op->getBlock());
    });
    Bucketer(gradients, travelType).run(*function.getBody());
    for (Block* block : blocks) shareCalls(*block, scatters);
  }
};

}  // namespace
}  // namespace meshc
