#include "ir/named/strides.h"
#include "passes/common/casts.h"
#include "passes/fuse/fusion_plan.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FUSEEPILOGUES
#include "passes/passes.h.inc"

namespace {

template <class Op>
Op soleUser(Value value) {
  auto user = value && value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
  return user && user->getBlock() == value.getParentBlock() ? user : nullptr;
}

/// A 16-bit product is widened before the addition, and rounded again after it.
Value acrossCast(Value value, bool isCast) {
  if (!isCast) return value;
  CastOp cast = soleUser<CastOp>(value);
  return cast ? cast.getResult() : Value();
}

void fuseBias(EinsumOp product, RewriterBase& rewriter) {
  const bool isNarrow = product.getType().isNarrow();
  const Value term = acrossCast(product, isNarrow);
  AddOp add = soleUser<AddOp>(term);
  if (!add) return;
  const Value bias = add.getX() == term ? add.getY() : add.getX(), sum = acrossCast(add, isNarrow);
  const Value stored = widenedFrom(bias) ? widenedFrom(bias) : bias;
  // Where only loops read the sum, they add the bias for nothing.
  if (!sum || sum.getType() != product.getType() || llvm::all_of(sum.getUsers(), isLoopOp) ||
      dimsOf(bias) != DimsRef(product.getRowDims()) || !isDense(stored)) {
    return;
  }
  named::Builder b(add);
  b.setLoc(product.getLoc());
  const Value rounded = narrow(b(bias), elementOf(product));
  rewriter.replaceOp(sum.getDefiningOp(), EinsumOp::create(b, product.getType(), product.getX(),
                                                           product.getY(), rounded));
}

/// Only a running total is sure to be stored, and to be free for overwriting.
bool fuseAccumulation(EinsumOp product, RewriterBase& rewriter) {
  AddOp add = soleUser<AddOp>(product);
  if (!add || product.getType().isNarrow()) return false;
  const Value total = add.getX() == product ? add.getY() : add.getX();
  if (!isa<BlockArgument>(total) || !total.hasOneUse() || total.getType() != product.getType() ||
      add.getType() != product.getType() || llvm::all_of(add->getUsers(), isLoopOp)) {
    return false;
  }
  rewriter.setInsertionPoint(add);
  rewriter.replaceOp(add, EinsumOp::create(rewriter, product.getLoc(), product.getType(),
                                           product.getX(), product.getY(), total));
  return true;
}

struct FuseEpiloguesPass : impl::FuseEpiloguesBase<FuseEpiloguesPass> {
  void runOnOperation() override {
    SmallVector<EinsumOp> products;
    getOperation().walk([&](EinsumOp op) { products.push_back(op); });
    IRRewriter rewriter(&getContext());
    for (const EinsumOp product : products) {
      if (!fuseAccumulation(product, rewriter) && targetOf(product).getProductBias())
        fuseBias(product, rewriter);
    }
  }
};

}  // namespace
}  // namespace meshc
