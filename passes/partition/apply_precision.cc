#include "ir/named/strides.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "passes/common/casts.h"
#include "passes/common/gradient_terms.h"
#include "passes/common/microbatches.h"
#include "passes/common/parameters.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_APPLYPRECISION
#include "passes/passes.h.inc"

namespace {

void narrowOperand(OpOperand& operand, Type element) {
  named::Builder b(operand.getOwner());
  operand.set(convert(b(operand.get()), element));
}

/// The leading operands whose entries `op` only moves.
ValueRange movedBy(Operation* op) {
  if (isa<ConcatOp>(op)) return op->getOperands();
  const bool moves = isView(op) || isa<BroadcastOp, PadOp, GatherOp, spmd::AllGatherOp,
                                       spmd::AllToAllOp, spmd::PermuteOp, spmd::OwnSliceOp>(op);
  return moves ? op->getOperands().take_front() : ValueRange();
}

/// `op` again, on 16-bit forms of its leading operands.
Expr cloneNarrow(named::Builder& b, Operation* op, ArrayRef<Value> leading) {
  SmallVector<Value> operands(leading);
  llvm::append_range(operands, op->getOperands().drop_front(leading.size()));
  const Type type = NamedType::get(elementOf(leading.front()), dimsOf(op->getResult(0)));
  return b(clone(b, op, type, operands)->getResult(0));
}

/// move(widen(x)) becomes widen(move(x)). Partial results that are rounded already are also summed
/// in 16 bits.
struct WidenLater : RewritePattern {
  explicit WidenLater(MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation* op, PatternRewriter& rewriter) const override {
    auto reduce = dyn_cast<spmd::AllReduceOp>(op);
    const bool sums = (reduce && reduce.getReduction() == Reduction::sum && !isAccumulation(op)) ||
                      isa<spmd::ReduceScatterOp>(op);
    const auto sources = llvm::map_to_vector(sums ? op->getOperands() : movedBy(op), widenedFrom);
    if (sources.empty() || llvm::is_contained(sources, nullptr)) return failure();
    named::Builder b(op->getLoc(), rewriter);
    rewriter.replaceOp(op, widen(cloneNarrow(b, op, sources)).value);
    return success();
  }
};

/// narrow(move(x)) becomes move(narrow(x)), unless the entries would then move twice.
LogicalResult narrowEarlier(CastOp cast, PatternRewriter& rewriter) {
  if (!cast.getType().isNarrow()) return failure();
  named::Builder b(cast.getLoc(), rewriter);
  const Value x = cast.getX();
  if (widenedFrom(x) || isLayerOfParameter(x)) {
    rewriter.replaceOp(cast, narrow(b(x), elementOf(cast)).value);
    return success();
  }
  Operation* move = x.getDefiningOp();
  auto narrows = [&](Operation* user) {
    return isa<CastOp>(user) && user->getResult(0).getType() == cast.getType();
  };
  if (move == nullptr || isa<GatherOp>(move) || movedBy(move).empty() ||
      !(isView(move) || llvm::all_of(x.getUsers(), narrows))) {
    return failure();
  }
  b.setLoc(move->getLoc());
  b.setInsertionPoint(move);
  const auto sources = llvm::map_to_vector(
      movedBy(move), [&](Value moved) { return convert(b(moved), elementOf(cast)).value; });
  const Value moved = cloneNarrow(b, move, sources);
  for (Operation* user : llvm::filter_to_vector(x.getUsers(), narrows))
    rewriter.replaceOp(user, moved);
  return success();
}

/// A halo that travels in 16 bits is cut from the 16-bit tensor, so that none is stored in f32.
LogicalResult narrowHalo(spmd::PermuteOp permute, PatternRewriter& rewriter) {
  auto cast = permute.getX().getDefiningOp<CastOp>();
  auto masked = cast && cast.getType().isNarrow() ? cast.getX().getDefiningOp<SelectOp>() : nullptr;
  if (!masked || !masked->hasOneUse() || !masked.getX().getDefiningOp<SliceOp>()) return failure();
  named::Builder b(masked.getLoc(), rewriter);
  b.setInsertionPoint(masked);
  const Value rounded = widen(convert(b(masked.getX()), elementOf(cast)));
  rewriter.modifyOpInPlace(masked, [&] { masked.getXMutable().assign(rounded); });
  return success();
}

struct ApplyPrecisionPass : impl::ApplyPrecisionBase<ApplyPrecisionPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    if (function.getProgram().getPrecision() == Precision::f32) return;
    const Type element = floatType(&getContext(), function.getProgram().getPrecision());
    const DenseSet<Value> gradients = gradientTerms(function);
    function.walk([&](Operation* op) {
      if (auto call = dyn_cast<LibraryCall>(op)) {
        for (OpOperand* operand : call.getMultiplicands()) narrowOperand(*operand, element);
        for (const Value result : call.getRoundedResults()) {
          if (!call.canSkipRounding() || !gradients.contains(result))
            changeResultType(result, element);
        }
      } else if (auto lookup = dyn_cast<GatherOp>(op)) {
        // No device then needs a whole table in f32.
        const Value table = lookup.getTable();
        if (dimsOf(table).size() < 2 || !typeOf(table).isFloat() || !parameterBehind(table)) return;
        narrowOperand(lookup.getTableMutable(), element);
        changeResultType(lookup.getResult(), element);
      }
    });

    RewritePatternSet patterns(&getContext());
    patterns.add<WidenLater>(&getContext()).add(narrowEarlier).add(narrowHalo);
    ScanOp::getCanonicalizationPatterns(patterns, &getContext());
    if (failed(applyPatternsGreedily(function, std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace
}  // namespace meshc
