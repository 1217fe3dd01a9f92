#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "passes/common/chunk_plan.h"
#include "passes/common/dead_values.h"
#include "passes/common/gradient_terms.h"
#include "passes/common/parameters.h"
#include "passes/communicate/piece_plan.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_SPLITCOLLECTIVES
#include "passes/passes.h.inc"

namespace {

using Pieces = SmallVector<Value, 4>;

/// Puts the pieces of each op in its place, and joins them again for whatever needs the whole.
class PieceBuilder {
 public:
  PieceBuilder(const PiecePlan& plan, DenseSet<Operation*>& made)
      : plan(plan), made(made), b(plan.ops.front().first) {}

  void run() {
    for (const auto& [op, cuts] : plan.ops) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      const Pieces pieces = cloneInPieces(op, cuts);
      const Value whole = join(pieces, cuts.result, dimsOf(op->getResult(0)));
      known[{whole, cuts.result.dim, cuts.result.outer}] = pieces;
      op->getResult(0).replaceAllUsesWith(whole);
      made.insert(op);
    }
  }

 private:
  Dims pieceDims(DimsRef whole, Cut cut) const {
    return replace(whole, cut.dim, Dimension{cut.dim, lookUp(whole, cut.dim)->size / plan.pieces});
  }

  /// `x` with a dimension that counts the cut's stretches.
  Expr inStretches(Value x, Cut cut) {
    if (cut.outer == 1) return b(x);
    const Dimension stretch{freshName(b.getContext(), dimsOf(x), "stretch"), cut.outer};
    const Dimension within{cut.dim, sizeAlong(x, cut.dim) / cut.outer};
    return reshape(b(x), replace(dimsOf(x), cut.dim, {stretch, within}));
  }

  Pieces cloneInPieces(Operation* op, PiecePlan::Cuts cuts) {
    const auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return piecesOf(operand, cuts.operands); });
    const NamedType whole = typeOf(op->getResult(0));
    const Type type = whole.withDims(pieceDims(whole.getDims(), cuts.result));
    return llvm::map_to_vector<4>(llvm::seq(plan.pieces), [&](int64_t i) -> Value {
      const auto own = llvm::map_to_vector(operands, [&](const Pieces& all) { return all[i]; });
      Operation* piece = clone(b, op, type, own);
      made.insert(piece);
      return piece->getResult(0);
    });
  }

  /// What only serves this op is computed in pieces too, so that it need not be stored whole.
  Pieces piecesOf(Value value, Cut cut) {
    if (!has(dimsOf(value), cut.dim)) return Pieces(plan.pieces, value);
    const std::tuple key(value, cut.dim, cut.outer);
    if (known.contains(key)) return known[key];
    Operation* source = value.getDefiningOp();
    Pieces pieces;
    if (isa_and_present<Fusible>(source) && value.hasOneUse() &&
        value.getParentBlock() == b.getBlock() && cutThrough(source, cut, plan.pieces)) {
      pieces = cloneInPieces(source, {cut, cut});
    } else {
      const Expr stretches = inStretches(value, cut);
      const int64_t size = sizeAlong(stretches, cut.dim) / plan.pieces;
      for (const int64_t i : llvm::seq(plan.pieces)) {
        pieces.push_back(
            reshape(slice(stretches, cut.dim, i * size, size), pieceDims(dimsOf(value), cut)));
      }
    }
    return known[key] = pieces;
  }

  Value join(const Pieces& pieces, Cut cut, DimsRef whole) {
    const auto parts =
        llvm::map_to_vector(pieces, [&](Value x) { return inStretches(x, cut).value; });
    const Dimension joined{cut.dim, sizeAlong(parts[0], cut.dim) * plan.pieces};
    return reshape(b(ConcatOp::create(b, resized(parts[0], joined), parts, cut.dim)), whole);
  }

  const PiecePlan& plan;
  DenseSet<Operation*>& made;
  named::Builder b;
  DenseMap<std::tuple<Value, StringAttr, int64_t>, Pieces> known;
};

/// In pieces, logits would no longer go chunk by chunk, which saves far more.
void excludeChunks(EinsumOp product, DenseSet<Operation*>& excluded) {
  if (product->getParentOfType<ScanOp>()) return;
  const std::optional<ChunkPlan> plan = planChunks(product);
  if (!plan) return;
  for (Operation* op : plan->dependents) {
    auto isWide = [&](Value value) { return plan->isWide(value); };
    if (op == product || llvm::any_of(op->getOperands(), isWide)) excluded.insert(op);
  }
}

struct SplitCollectivesPass : impl::SplitCollectivesBase<SplitCollectivesPass> {
  void runOnOperation() override {
    FunctionOp function = getOperation();
    if (targetOf(function).getOverlapPercent() == 0) return markAllAnalysesPreserved();
    PieceContext context{NominalCosts(function), gradientTerms(function), DenseSet<Operation*>()};
    DenseSet<Operation*>& excluded = context.excluded;
    // Parameters and their gradients have other means of overlap.
    for (const Value term : context.gradients) excluded.insert(term.getDefiningOp());
    SmallVector<Operation*> collectives;
    function.walk([&](Operation* op) {
      if (auto product = dyn_cast<EinsumOp>(op)) excludeChunks(product, excluded);
      if (!spmd::isCollective(op) || isa<spmd::StartOp, spmd::PermuteOp>(op)) return;
      if (parameterBehind(op->getOperand(0))) excluded.insert(op);
      collectives.push_back(op);
    });
    SmallVector<Operation*> replaced;
    int64_t mostCopied = 0;
    for (Operation* collective : collectives) {
      if (excluded.contains(collective)) continue;
      const std::optional<PiecePlan> plan = planPieces(collective, context);
      if (!plan) continue;
      PieceBuilder(*plan, excluded).run();
      mostCopied = std::max(mostCopied, plan->copiedBytes);
      for (Operation* op : llvm::make_first_range(plan->ops)) {
        op->dropAllReferences();
        replaced.push_back(op);
      }
    }
    for (Operation* op : replaced) op->erase();
    if (replaced.empty()) return;
    eraseDeadValues(function);
    function.setOverlapBudget(function.getOverlapBudget() + mostCopied);
  }
};

}  // namespace
}  // namespace meshc
