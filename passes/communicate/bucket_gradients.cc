#include "passes/common/casts.h"
#include "passes/common/dependencies.h"
#include "passes/common/gradient_terms.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_BUCKETGRADIENTS
#include "passes/passes.h.inc"

namespace {

/// Large enough for a link's full bandwidth, and small enough to start early in a wide layer.
constexpr int64_t kFullBucketBytes = int64_t{32} << 20;
/// A bucket is one statement of the generated program, which must not grow with the model.
constexpr size_t kMostTensorsInBucket = 256;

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
    if (bucket.bytes >= kFullBucketBytes || bucket.sums.size() == kMostTensorsInBucket) {
      start(bucket);
    }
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
    function.walk([&](spmd::ReduceScatterOp op) {
      if (gradients.contains(op) && elementOf(op).isF32()) scatterIn(op, travelType);
    });
    Bucketer(gradients, travelType).run(*function.getBody());
  }
};

}  // namespace
}  // namespace meshc
