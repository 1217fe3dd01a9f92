#include "ir/named/strides.h"
#include "llvm/ADT/TypeSwitch.h"
#include "passes/common/microbatches.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_PACKCOLLECTIVES
#include "passes/passes.h.inc"

namespace {

bool isOutermost(Value x, StringAttr dim) {
  return numElements(dimsOf(x).take_while([&](Dimension d) { return d.name != dim; })) == 1;
}

/// Rewrites one op in terms of `member`, a dimension that counts the devices of its group.
class Packer {
 public:
  Packer(Operation* op, const Layout& layout)
      : b(op),
        layout(layout),
        x(b(op->getOperand(0))),
        result(dimsOf(op->getResult(0))),
        axes(spmd::axesOf(op)),
        member{freshName(op->getContext(), result, "member"), layout.ways(axes)} {}

  Value pack(spmd::AllGatherOp op) {
    if (isOutermost(x, op.getDimAttr())) return {};
    const Value own = reshape(x, join(Dimension{member.name, 1}, dimsOf(x)));
    const NamedType all = typeOf(x).withDims(join(member, dimsOf(x)));
    return interleave(spmd::AllGatherOp::create(b, all, own, axes, member.name), op.getDimAttr());
  }

  Value pack(spmd::ReduceScatterOp op) {
    if (isOutermost(x, op.getDimAttr())) return {};
    const NamedType own = typeOf(x).withDims(join(Dimension{member.name, 1}, result));
    return reshape(
        b(spmd::ReduceScatterOp::create(b, own, byMember(op.getDimAttr()), axes, member.name)),
        result);
  }

  Value pack(spmd::AllToAllOp op) {
    const Value blocks = byMember(op.getSplitDimAttr());
    return interleave(
        spmd::AllToAllOp::create(b, blocks.getType(), blocks, axes, member.name, member.name),
        op.getConcatDimAttr());
  }

  Value pack(spmd::OwnSliceOp op) { return gatherOwnSlice(layout, op); }

 private:
  /// One block for each member, which holds its part of `dim`.
  Value byMember(StringAttr dim) {
    const Dimension part{dim, sizeAlong(x, dim) / member.size};
    const Expr divided = reshape(x, replace(dimsOf(x), dim, {member, part}));
    return reorder(divided, join(member, without(dimsOf(divided), member)));
  }

  /// The members' blocks, one after another along `dim`.
  Value interleave(Value blocks, StringAttr dim) {
    const DimsRef block = dimsOf(blocks).drop_front();
    return reshape(reorder(b(blocks), replace(block, dim, {member, *lookUp(block, dim)})), result);
  }

  /// Moving only dimensions of size 1 moves no data.
  static Expr reorder(Expr value, DimsRef dims) {
    return withoutUnits(dimsOf(value)) == withoutUnits(dims) ? reshape(value, dims)
                                                             : broadcast(value, dims);
  }

  named::Builder b;
  const Layout& layout;
  Expr x;
  DimsRef result;
  Axes axes;
  Dimension member;
};

struct PackCollectivesPass : impl::PackCollectivesBase<PackCollectivesPass> {
  void runOnOperation() override {
    const Layout layout = layoutOf(getOperation());
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation* candidate) {
      TypeSwitch<Operation*>(candidate)
          .Case<spmd::AllGatherOp, spmd::ReduceScatterOp, spmd::AllToAllOp, spmd::OwnSliceOp>(
              [&](auto op) {
                if (const Value packed = Packer(op, layout).pack(op))
                  rewriter.replaceOp(op, packed);
              });
    });
  }
};

}  // namespace
}  // namespace meshc
