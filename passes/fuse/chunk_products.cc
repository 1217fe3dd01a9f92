#include "ir/named/strides.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "passes/common/chunk_plan.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_CHUNKPRODUCTS
#include "passes/passes.h.inc"

namespace {

/// A view, unless dimensions that hold several entries change places.
Expr inOrder(Expr x, DimsRef order) {
  return withoutUnits(dimsOf(x)) == withoutUnits(order) ? reshape(x, order) : denseCopy(x, order);
}

class ChunkLoopBuilder {
 public:
  ChunkLoopBuilder(const ChunkPlan& plan, int64_t id)
      : plan(plan), outside(plan.product), inside(plan.product) {
    // No user's dimension has a space in its name.
    chunk = {outside.getStringAttr("chunk of rows"), plan.chunks};
    outside.setInsertionPointAfter(plan.ops.back().first);
    scan = ScanOp::createEmpty(outside, LoopKind::chunks, chunk, {}, id);
    inside.setInsertionPointToEnd(scan.getBody());
    inside.setInsertionPoint(YieldOp::create(inside, ValueRange()));
    outside.setInsertionPoint(scan);
  }

  void run() {
    SmallVector<Value> totals, inits, terms, stacked, slices;
    SmallVector<StringAttr> stackedCuts;
    for (const auto& [op, dim] : plan.ops) {
      const Value whole = op->getResult(0), part = cloneForChunk(op, dim);
      if (const StringAttr cut = resultCut(op, dim, plan.chunks); !cut) {
        totals.push_back(whole);
        terms.push_back(part);
        const Type element = elementOf(part);
        inits.push_back(broadcast(outside.constant(identityOf(combinerOf(op), element), element),
                                  dimsOf(part)));
      } else if (!plan.isWide(whole)) {
        stacked.push_back(whole);
        slices.push_back(part);
        stackedCuts.push_back(cut);
      }
    }
    IRRewriter rewriter(outside.getContext());
    scan = scan.alsoCarrying(rewriter, inits).alsoStacking(rewriter, slices);
    for (const auto [total, term, carried, next] :
         llvm::zip(totals, terms, scan.getCarried(), scan.getYield()->getOpOperands())) {
      inside.setInsertionPointAfterValue(term);
      next.set(combine(combinerOf(total.getDefiningOp()), inside(carried), inside(term)));
    }

    // What depends on the product now follows the loop, and the results go in between.
    for (Operation* op : llvm::reverse(plan.dependents)) {
      if (op->isBeforeInBlock(scan)) op->moveAfter(scan);
    }
    outside.setInsertionPointAfter(scan);
    for (auto [total, result] : llvm::zip(totals, scan.getResults())) {
      total.replaceAllUsesWith(convert(outside(result), elementOf(total)).value);
    }
    for (auto [whole, cut, stack] :
         llvm::zip(stacked, stackedCuts, scan.getResults().drop_front(totals.size()))) {
      const Expr interleaved = inOrder(outside(stack), cutDims(whole, cut));
      whole.replaceAllUsesWith(reshape(interleaved, dimsOf(whole)).value);
    }
  }

 private:
  static Reduction combinerOf(Operation* op) {
    return cast<Shardable>(op).getShardingRule().combiner;
  }

  Dimension share(Value value, StringAttr dim) const {
    return {dim, sizeAlong(value, dim) / plan.chunks};
  }

  Dims cutDims(Value value, StringAttr dim) const {
    return replace(dimsOf(value), dim, {chunk, share(value, dim)});
  }

  /// Sums over the chunks are kept in f32.
  Value cloneForChunk(Operation* op, StringAttr dim) {
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return partOf(x, dim); });
    const Value whole = op->getResult(0);
    const StringAttr cut = resultCut(op, dim, plan.chunks);
    NamedType type = cut ? resized(whole, share(whole, cut)) : typeOf(whole);
    if (!cut && type.isNarrow()) type = NamedType::get(inside.getF32Type(), type.getDims());
    return parts[{whole, cut}] = clone(inside, op, type, operands)->getResult(0);
  }

  /// A wide value that the product does not lead to, such as a one-hot mask, is made in the loop
  /// too.
  Value partOf(Value value, StringAttr dim) {
    if (!has(dimsOf(value), dim)) return value;
    if (const Value known = parts.lookup({value, dim})) return known;
    Operation* source = value.getDefiningOp();
    if (isa_and_present<Fusible>(source) && plan.isWide(value) &&
        worksOnChunks(source, dim, plan.chunks))
      return cloneForChunk(source, dim);
    const Dims slice(resized(value, share(value, dim)).getDims());
    const Expr stack = inOrder(reshape(outside(value), cutDims(value, dim)), join(chunk, slice));
    return parts[{value, dim}] = scan.sliceOf(stack);
  }

  const ChunkPlan& plan;
  named::Builder outside, inside;
  Dimension chunk;
  ScanOp scan;
  DenseMap<std::pair<Value, StringAttr>, Value> parts;
};

struct ChunkProductsPass : impl::ChunkProductsBase<ChunkProductsPass> {
  void runOnOperation() override {
    SmallVector<EinsumOp> products;
    uint64_t lastId = 0;
    getOperation().walk([&](Operation* op) {
      if (auto scan = dyn_cast<ScanOp>(op)) lastId = std::max(lastId, scan.getId());
      if (isa<EinsumOp>(op) && !op->getParentOfType<ScanOp>())
        products.push_back(cast<EinsumOp>(op));
    });
    // Last first, as a product is erased together with the later ones that its loop takes in.
    for (const EinsumOp product : llvm::reverse(products)) {
      for (bool isAlive = true; isAlive;) {
        const std::optional<ChunkPlan> plan = planChunks(product);
        if (!plan) break;
        ChunkLoopBuilder(*plan, static_cast<int64_t>(++lastId)).run();
        for (Operation* op : llvm::reverse(plan->dependents)) {
          if (!isOpTriviallyDead(op)) continue;
          if (op == product) isAlive = false;
          op->erase();
        }
      }
    }
  }
};

}  // namespace
}  // namespace meshc
