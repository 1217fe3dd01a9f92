#include <limits>

#include "ir/named/dataflow.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_REPORTOVERFLOW
#include "passes/passes.h.inc"

namespace {

/// The least number that f16 rounds to infinity.
constexpr double kPastF16 = 65520;

/// 1 if some entry is NaN or at least `limit` in size, and else 0.
Expr anyReaches(Expr x, double limit = std::numeric_limits<double>::infinity()) {
  const Expr fits = compare(Comparison::lt, named::apply<AbsOp>(x), limit);
  return reduce(Reduction::max, select(fits, x.literal(0), 1), {});
}

/// Such a value is finite, and to look at it in f32 would gather all of it under ZeRO.
bool isStoredValue(Value value) {
  if (const auto argument = dyn_cast<BlockArgument>(value)) {
    auto scan = cast<ScanOp>(argument.getOwner()->getParentOp());
    return argument.getArgNumber() >= scan.getNumCarried() && scan.getKind() == LoopKind::layers;
  }
  Operation* op = value.getDefiningOp();
  return isa<BroadcastOp, ReshapeOp>(op) ? isStoredValue(op->getOperand(0)) : isa<ReadOp>(op);
}

/// Positive if `op` overflows. Nothing, unless `apply-precision` narrows it.
std::optional<Expr> overflowIn(named::Builder& b, Operation* op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (gather && isStoredValue(gather.getTable()) && typeOf(gather.getTable()).isFloat()) {
    return anyReaches(b(op->getResult(0)));
  }
  if (auto write = dyn_cast<CacheWriteOp>(op); write && typeOf(write.getX()).isNarrow())
    return anyReaches(convert(b(write.getX()), b.getF32Type()));
  if (!multiplies(op)) return std::nullopt;
  Expr overflow = anyReaches(b(op->getResult(0)));
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    // A score of minus infinity only hides its key.
    for (const Value factor : {attention.getQ(), attention.getK()}) {
      overflow = named::apply<MaxOp>(overflow, anyReaches(b(factor), kPastF16));
    }
  }
  if (auto attention = dyn_cast<CachedAttentionOp>(op))
    return named::apply<MaxOp>(overflow, anyReaches(b(attention.getQ()), kPastF16));
  for (const OpOperand* operand : cast<LibraryCall>(op).getMultiplicands()) {
    if (!isStoredValue(operand->get())) overflow = overflow - anyReaches(b(operand->get()));
  }
  return overflow;
}

class OverflowReporter {
 public:
  explicit OverflowReporter(FunctionOp function) {
    SmallVector<Value> results = outputsOf(function);
    function.walk([&](CacheWriteOp write) {
      results.push_back(write);
      needed.insert(write->getParentOp());
    });
    for (const Value value : withSources(results)) needed.insert(value.getDefiningOp());
  }

  /// The larger of `earlier` and the overflows in `block`.
  Value follow(Block& block, Expr earlier) {
    named::Builder& b = *earlier.b;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (!needed.contains(op)) continue;
      b.setLoc(op->getLoc());
      b.setInsertionPointAfter(op);
      const std::optional<Expr> own =
          isa<ScanOp>(op) ? carryThrough(b, cast<ScanOp>(op)) : overflowIn(b, op);
      if (own) earlier = named::apply<MaxOp>(earlier, *own);
    }
    return earlier;
  }

 private:
  /// Replaces `scan` by one that also carries its layers' overflow, and gives that.
  Expr carryThrough(named::Builder& b, ScanOp scan) {
    const unsigned place = scan.getNumCarried();
    b.setInsertionPoint(scan);
    IRRewriter rewriter(b);
    ScanOp wider = scan.alsoCarrying(rewriter, b.constant(0, b.getF32Type()).value);
    wider.getYield()->setOperand(place, follow(*wider.getBody(), b(wider.getCarried().back())));
    b.setInsertionPointAfter(wider);
    return b(wider.getResult(place));
  }

  DenseSet<Operation*> needed;
};

struct ReportOverflowPass : impl::ReportOverflowBase<ReportOverflowPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    // An update sees an overflow in its gradients.
    if (function.getProgram().getPrecision() != Precision::f16 || function.getUpdate())
      return markAllAnalysesPreserved();
    auto b = named::Builder(function.getLoc(), function.getContext());
    b.setInsertionPointToStart(function.getBody());
    const Value overflow =
        OverflowReporter(function).follow(*function.getBody(), b.constant(0, b.getF32Type()));
    b.setInsertionPointToEnd(function.getBody());
    OutputOp::create(b, Outcome::overflow, overflow);
  }
};

}  // namespace
}  // namespace meshc
