#include "ir/named/dataflow.h"
#include "ir/named/strides.h"
#include "passes/common/casts.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FUSEBIASES
#include "passes/passes.h.inc"

namespace {

bool isArgumentOfGelu(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand& use) {
    Operation* user = use.getOwner();
    return isa<GeluOp, GeluGradientOp>(user) && &use == &user->getOpOperands().back();
  });
}

/// Whether something other than a loop reads `value`, which must then be stored.
bool isStored(Value value) {
  return !llvm::all_of(value.getUsers(), llvm::IsaPred<Fusible, ReduceOp>);
}

/// A 16-bit product is widened before the addition. If the sum is rounded again, or is the argument
/// of a GELU, that is the one rounding that remains.
void fuseBias(EinsumOp product, RewriterBase& rewriter) {
  const bool isNarrow = product.getType().isNarrow();
  Operation* term = isNarrow ? soleUser<CastOp>(product).getOperation() : product;
  AddOp add = term != nullptr ? soleUser<AddOp>(term->getResult(0)) : nullptr;
  if (!add || dimsOf(add) != dimsOf(product)) return;
  const Value bias = add.getX() == term->getResult(0) ? add.getY() : add.getX();
  const Dims row = product.getRowDims();
  if (row.empty() || dimsOf(bias) != DimsRef(row) ||
      dimsOf(product).take_back(row.size()) != DimsRef(row)) {
    return;
  }
  CastOp rounding = isNarrow ? soleUser<CastOp>(add) : nullptr;
  if (rounding && rounding.getType() != product.getType()) return;
  const Value sum = rounding ? rounding.getResult() : add.getResult();
  // Where only loops read the sum, they add the bias for nothing.
  if (isNarrow && !rounding ? !isArgumentOfGelu(sum) : !isStored(sum)) return;

  named::Builder b(add);
  b.setLoc(product.getLoc());
  const Value rounded = narrow(b(bias), elementOf(product));
  const Value fused =
      EinsumOp::create(b, product.getType(), product.getX(), product.getY(), rounded);
  rewriter.replaceOp(sum.getDefiningOp(), convert(b(fused), elementOf(sum)).value);
}

struct FuseBiasesPass : impl::FuseBiasesBase<FuseBiasesPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (const EinsumOp product : allOps<EinsumOp>(getOperation())) fuseBias(product, rewriter);
  }
};

}  // namespace
}  // namespace meshc
