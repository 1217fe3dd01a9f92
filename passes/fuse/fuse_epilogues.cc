#include "ir/named/dataflow.h"
#include "ir/named/strides.h"
#include "mlir/IR/Dominance.h"
#include "passes/common/casts.h"
#include "passes/fuse/fusion_plan.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FUSEEPILOGUES
#include "passes/passes.h.inc"

namespace {

/// Only a running total is sure to be stored, and to be free for overwriting.
void fuseAccumulation(EinsumOp product, RewriterBase& rewriter) {
  AddOp add = soleUser<AddOp>(product);
  if (!add || product.getBias() || product.getType().isNarrow()) return;
  const Value total = add.getX() == product ? add.getY() : add.getX();
  if (!isa<BlockArgument>(total) || !total.hasOneUse() || total.getType() != product.getType() ||
      add.getType() != product.getType() || llvm::all_of(add->getUsers(), isLoopOp)) {
    return;
  }
  rewriter.setInsertionPoint(add);
  rewriter.replaceOp(add, EinsumOp::create(rewriter, product.getLoc(), product.getType(),
                                           product.getX(), product.getY(), total));
  rewriter.eraseOp(product);
}

/// The product that `value` is widened from, if it is in the block of `reader` and takes epilogues.
EinsumOp productBehind(Value value, Operation* reader) {
  const Value stored = widenedFrom(value);
  EinsumOp product = stored ? stored.getDefiningOp<EinsumOp>() : nullptr;
  return product && product->getBlock() == reader->getBlock() && product.isOneMatrix() &&
                 product.getAccumulator() == nullptr
             ? product
             : nullptr;
}

FusedEinsumOp withEpilogue(EinsumOp product, Epilogue epilogue, Value argument, Type second,
                           OpBuilder& b) {
  return FusedEinsumOp::create(b, product.getLoc(), product.getType(), second, epilogue,
                               product.getX(), product.getY(), product.getBias(), argument);
}

void fuseGelu(GeluOp gelu, RewriterBase& rewriter) {
  EinsumOp product = productBehind(gelu.getX(), gelu);
  CastOp rounding = soleUser<CastOp>(gelu);
  if (!product || !rounding || rounding.getType() != product.getType()) return;
  const bool keeps = !product->hasOneUse() || !gelu.getX().hasOneUse();
  rewriter.setInsertionPoint(product);
  FusedEinsumOp fused =
      withEpilogue(product, Epilogue::gelu, {}, keeps ? product.getType() : Type(), rewriter);
  rewriter.replaceOp(rounding, fused.getResult());
  if (keeps) rewriter.replaceOp(product, fused.getSecond());
}

/// A bias's gradient then sums the rounded result, as the weight's does.
void fuseGeluGradient(GeluGradientOp gradient, RewriterBase& rewriter) {
  EinsumOp product = productBehind(gradient.getX(), gradient);
  const Value argument = widenedFrom(gradient.getY());
  if (!product || product.getBias() || !product->hasOneUse() || !gradient.getX().hasOneUse() ||
      !argument || argument.getType() != product.getType() || !isDense(argument)) {
    return;
  }
  const auto rounds = [&](Operation* user) {
    return isa<CastOp>(user) && user->getResult(0).getType() == product.getType();
  };
  const auto roundings = llvm::filter_to_vector(gradient->getUsers(), rounds);
  if (roundings.empty() || !llvm::all_of(gradient->getUsers(), [&](Operation* user) {
        return rounds(user) || isa<ReduceOp>(user);
      })) {
    return;
  }
  named::Builder b(gradient);
  const Value fused = withEpilogue(product, Epilogue::gelu_gradient, argument, {}, b).getResult();
  for (Operation* rounding : roundings) rewriter.replaceOp(rounding, fused);
  rewriter.replaceOp(gradient, widen(b(fused)).value);
}

/// A bias's gradient is the sum of a factor of its weight's. A loop that writes that factor makes
/// the sum for nothing.
void fuseSums(ReduceOp sum, RewriterBase& rewriter) {
  const Value factor = widenedFrom(sum.getX());
  Operation* source = factor ? rootOf(factor).getDefiningOp() : nullptr;
  if (sum.getReduction() != Reduction::sum || source == nullptr || isLoopOp(source)) return;
  for (OpOperand& use : factor.getUses()) {
    auto product = dyn_cast<EinsumOp>(use.getOwner());
    if (!product || product->getBlock() != sum->getBlock() || !product.canSum(use, dimsOf(sum)))
      continue;
    // The two become one where the later of them is, or else where the earlier is.
    const DominanceInfo order;
    Operation* later = sum->isBeforeInBlock(product) ? product.getOperation() : sum;
    Operation* earlier = later == sum ? product.getOperation() : sum;
    const bool canWait = llvm::all_of(
        earlier->getUsers(), [&](Operation* user) { return order.properlyDominates(later, user); });
    if (!canWait && !llvm::all_of(product->getOperands(), [&](Value operand) {
          return order.properlyDominates(operand, earlier);
        })) {
      continue;
    }
    rewriter.setInsertionPoint(canWait ? later : earlier);
    FusedEinsumOp fused = withEpilogue(product, Epilogue::sums, {}, sum.getType(), rewriter);
    rewriter.replaceOp(product, fused.getResult());
    return rewriter.replaceOp(sum, fused.getSecond());
  }
}

struct FuseEpiloguesPass : impl::FuseEpiloguesBase<FuseEpiloguesPass> {
  void runOnOperation() override {
    const FunctionOp function = getOperation();
    IRRewriter rewriter(&getContext());
    for (const EinsumOp op : allOps<EinsumOp>(function)) fuseAccumulation(op, rewriter);
    if (!targetOf(function).getProductEpilogues()) return;
    for (const GeluOp op : allOps<GeluOp>(function)) fuseGelu(op, rewriter);
    for (const GeluGradientOp op : allOps<GeluGradientOp>(function)) fuseGeluGradient(op, rewriter);
    for (const ReduceOp op : allOps<ReduceOp>(function)) fuseSums(op, rewriter);
  }
};

}  // namespace
}  // namespace meshc
