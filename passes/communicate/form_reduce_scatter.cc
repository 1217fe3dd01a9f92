#include "ir/spmd/device_builder.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "passes/common/microbatches.h"
#include "passes/communicate/partial_sum.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_FORMREDUCESCATTER
#include "passes/passes.h.inc"

namespace {

/// The op that gives `value` to `user` alone, position by position.
Operation* soleElementwiseSource(Value value, Operation* user) {
  auto op = value.getDefiningOp<Fusible>();
  const bool qualifies = op && op->getBlock() == user->getBlock() && value.hasOneUse() &&
                         op->getNumOperands() != 0 &&
                         llvm::none_of(llvm::seq(op->getNumOperands()),
                                       [&](unsigned i) { return op.readsElsewhere(i); });
  return qualifies ? op.getOperation() : nullptr;
}

/// Gradients are scattered in each microbatch only from ZeRO stage 2 on. In a pipeline, those of
/// unstacked parameters have terms on several stages, and so are summed whole.
template <class Op>
struct ScatterPattern : OpRewritePattern<Op> {
  ScatterPattern(FunctionOp function, const Layout& layout)
      : OpRewritePattern<Op>(function.getContext()),
        layout(layout),
        scattersAccumulations(function.getProgram().getZero() >= 2 &&
                              pipelineAxes(function, layout).empty()) {}

  bool mayScatter(spmd::AllReduceOp sum) const {
    return scattersAccumulations || !isAccumulation(sum);
  }

  const Layout& layout;
  bool scattersAccumulations;
};

/// A shard's padding is added before the sum, which it barely enlarges.
struct PadBeforeSum : ScatterPattern<PadOp> {
  using ScatterPattern::ScatterPattern;

  LogicalResult matchAndRewrite(PadOp pad, PatternRewriter& rewriter) const override {
    spmd::AllReduceOp sum = deferrableSum(pad.getX(), pad);
    if (!sum || !mayScatter(sum) || !pad->hasOneUse() ||
        !isa<spmd::OwnSliceOp>(*pad->user_begin())) {
      return failure();
    }
    deferPast(sum, pad, rewriter);
    return success();
  }
};

struct SliceTheSum : ScatterPattern<spmd::OwnSliceOp> {
  using ScatterPattern::ScatterPattern;

  bool comesFromSum(Value value, spmd::OwnSliceOp slice) const {
    if (!has(dimsOf(value), slice.getDimAttr())) return false;
    if (spmd::AllReduceOp sum = deferrableSum(value, slice)) return mayScatter(sum);
    Operation* op = soleElementwiseSource(value, slice);
    return op != nullptr && llvm::any_of(op->getOperands(), [&](Value operand) {
             return comesFromSum(operand, slice);
           });
  }

  LogicalResult matchAndRewrite(spmd::OwnSliceOp slice, PatternRewriter& rewriter) const override {
    if (!comesFromSum(slice.getX(), slice)) return failure();
    spmd::DeviceBuilder b(layout, slice);
    b.setListener(rewriter.getListener());
    const Axes axes = spmd::axesOf(slice);
    const StringAttr dim = slice.getDimAttr();

    spmd::AllReduceOp sum = deferrableSum(slice.getX(), slice);
    if (!sum) {
      Operation* op = slice.getX().getDefiningOp();
      const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return has(dimsOf(operand), dim) ? b.ownSlice(operand, dim, axes).value : operand;
      });
      Operation* sliced = clone(b, op, slice.getType(), operands);
      rewriter.replaceOp(slice, sliced);
      rewriter.eraseOp(op);
      return success();
    }

    // A slice over axes of which only some are summed is taken in steps.
    auto isSummed = [&](int64_t axis) { return llvm::is_contained(sum.getAxes(), axis); };
    const auto inner =
        llvm::find_if(axes, [&](int64_t axis) { return isSummed(axis) != isSummed(axes[0]); });
    if (inner != axes.end()) {
      const Value outer = b.ownSlice(sum, dim, {axes.begin(), inner});
      rewriter.replaceOp(slice, b.ownSlice(outer, dim, {inner, axes.end()}).value);
      return success();
    }

    Axes others = spmd::axesOf(sum);
    const size_t shared =
        std::erase_if(others, [&](int64_t a) { return llvm::is_contained(axes, a); });
    const Value part =
        shared == 0 ? b.ownSlice(sum.getX(), dim, axes).value
                    : spmd::ReduceScatterOp::create(b, slice.getType(), sum.getX(), axes, dim);
    rewriter.replaceOp(slice, b.allReduce(Reduction::sum, part, others).value);
    return success();
  }
};

struct FormReduceScatterPass : impl::FormReduceScatterBase<FormReduceScatterPass> {
  void runOnOperation() override {
    const Layout layout = layoutOf(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add<SliceTheSum, PadBeforeSum>(getOperation(), layout);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns)))) signalPassFailure();
  }
};

}  // namespace
}  // namespace meshc
