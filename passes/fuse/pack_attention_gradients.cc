#include "ir/named/dataflow.h"
#include "ir/named/strides.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PACKATTENTIONGRADIENTS
#include "passes/passes.h.inc"

namespace {

Value beforeReshapes(Value value) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  return reshape ? beforeReshapes(reshape.getX()) : value;
}

/// The op that alone reads `value`, through any reshapes.
Operation* soleReader(Value value) {
  if (!value.hasOneUse()) return nullptr;
  Operation* user = *value.user_begin();
  return isa<ReshapeOp>(user) ? soleReader(user->getResult(0)) : user;
}

/// Whether `concat` puts each gradient where its operand lies in one tensor of the same shape.
bool mirrorsOperands(ConcatOp concat, AttentionGradientOp op) {
  const Value operands[] = {op.getQ(), op.getK(), op.getV()};
  Value packed;
  int64_t start = 0;
  for (const Value part : concat.getParts()) {
    const auto gradient = dyn_cast<OpResult>(beforeReshapes(part));
    if (!gradient || gradient.getOwner() != op || gradient.getResultNumber() >= 3 ||
        soleReader(gradient) != concat) {
      return false;
    }
    const Value operand = operands[gradient.getResultNumber()];
    auto slice = beforeReshapes(operand).getDefiningOp<SliceOp>();
    if (!slice || (packed && slice.getX() != packed) || slice.getType() != part.getType() ||
        slice.getDim() != concat.getDim() || slice.getStartAttr().getInt() != start ||
        operand.getType() != gradient.getType()) {
      return false;
    }
    packed = slice.getX();
    start += sizeAlong(part, concat.getDimAttr());
  }
  return concat.getParts().size() == 3 && packed.getType() == concat.getType() && isDense(packed) &&
         typeOf(rootOf(packed)).getBytes() == typeOf(packed).getBytes();
}

void pack(AttentionGradientOp op, ConcatOp concat, RewriterBase& rewriter) {
  SmallVector<Type> types{concat.getType()};
  if (op.getDBias()) types.push_back(op.getDBias().getType());
  rewriter.setInsertionPoint(op);
  auto packed = PackedAttentionGradientOp::create(rewriter, op.getLoc(), types, op->getOperands(),
                                                  op->getAttrDictionary().getValue());
  if (op.getDBias()) rewriter.replaceAllUsesWith(op.getDBias(), packed.getDBias());
  // The clean-up that follows removes `op` with its reshapes.
  rewriter.replaceOp(concat, packed.getDQkv());
}

struct PackAttentionGradientsPass : impl::PackAttentionGradientsBase<PackAttentionGradientsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    for (AttentionGradientOp op : allOps<AttentionGradientOp>(getOperation())) {
      auto concat = dyn_cast_if_present<ConcatOp>(soleReader(op.getDQ()));
      if (concat && mirrorsOperands(concat, op)) pack(op, concat, rewriter);
    }
  }
};

}  // namespace
}  // namespace meshc
