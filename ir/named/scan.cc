#include "ir/named/ops.h"
#include "ir/named/padding.h"

using namespace mlir;

namespace meshc::named {
namespace {

NamedType stackedType(Dimension dim, Value slice) {
  return typeOf(slice).withDims(join(dim, dimsOf(slice)));
}

/// A scan that takes over the body of `scan`, with the results that its yield now calls for.
ScanOp rebuild(RewriterBase& rewriter, ScanOp scan) {
  SmallVector<Type> types(scan.getInits().getTypes());
  for (const Value slice : scan.getYield()->getOperands().drop_front(scan.getNumCarried())) {
    types.push_back(stackedType(scan.getDimension(), slice));
  }
  const OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(scan);
  auto rebuilt =
      ScanOp::create(rewriter, scan.getLoc(), types, scan->getOperands(), scan.getProperties());
  rewriter.inlineRegionBefore(scan.getRegion(), rebuilt.getRegion(), rebuilt.getRegion().end());
  return rebuilt;
}

}  // namespace

double repeatsOf(Operation* op) {
  auto scan = op->getParentOfType<ScanOp>();
  return scan ? static_cast<double>(scan.getSize()) * repeatsOf(scan) : 1;
}

ScanOp ScanOp::createEmpty(ImplicitLocOpBuilder& b, LoopKind kind, Dimension dim, ValueRange inits,
                           int64_t id) {
  auto scan = create(b, inits.getTypes(), kind, inits, ValueRange(), dim.name, dim.size, id,
                     /*reverse=*/false, /*adjoint=*/false, /*unpadded=*/nullptr);
  Block& body = scan.getRegion().emplaceBlock();
  for (const Value init : inits) body.addArgument(init.getType(), init.getLoc());
  return scan;
}

bool ScanOp::canBePipeline() {
  return getKind() == LoopKind::layers && !(*this)->getParentOfType<ScanOp>();
}

int64_t ScanOp::getTurnsAt(int64_t place) {
  const int64_t size = getDimension().size;
  if (!getUnpadded()) return size;
  return std::clamp<int64_t>(getUnpaddedAttr().getInt() - place * size, 0, size);
}

Value ScanOp::sliceOf(Value stack) {
  for (const auto [operand, slice] : llvm::zip(getStacks(), getSlices())) {
    if (operand == stack) return slice;
  }
  getStacksMutable().append(stack);
  return getBody()->addArgument(typeOf(stack).withDims(dimsOf(stack).drop_front()), stack.getLoc());
}

ScanOp ScanOp::alsoCarrying(RewriterBase& rewriter, ValueRange inits) {
  const unsigned first = getNumCarried();
  for (const auto [i, init] : llvm::enumerate(inits)) {
    const Value argument = getBody()->insertArgument(first + i, init.getType(), init.getLoc());
    getYield()->insertOperands(first + i, argument);
  }
  getInitsMutable().append(inits);
  ScanOp wider = rebuild(rewriter, *this);
  SmallVector<Value> results(wider.getResults().take_front(first));
  llvm::append_range(results, wider.getResults().drop_front(wider.getNumCarried()));
  rewriter.replaceOp(*this, results);
  return wider;
}

ScanOp ScanOp::alsoStacking(RewriterBase& rewriter, ValueRange values) {
  cast<YieldOp>(getYield()).getValuesMutable().append(values);
  ScanOp wider = rebuild(rewriter, *this);
  rewriter.replaceOp(*this, wider.getResults().drop_back(values.size()));
  return wider;
}

LogicalResult ScanOp::verifyRegions() {
  if (getKind() == LoopKind::layers && getReverse() != getAdjoint()) {
    return emitOpError("runs layers in reverse exactly if it is an adjoint");
  }
  const ValueRange arguments = getBody()->getArguments(), yielded = getYield()->getOperands();
  if (arguments.size() != getNumOperands() || yielded.size() != getNumResults() ||
      getNumResults() < getNumCarried()) {
    return emitOpError("needs an argument for each operand and a yielded value for each result");
  }
  auto matches = [&](ValueRange outer, ValueRange inner) {
    return llvm::all_of(llvm::seq(outer.size()), [&](size_t i) {
      if (i >= getNumCarried()) return outer[i].getType() == stackedType(getDimension(), inner[i]);
      return outer[i].getType() == inner[i].getType() &&
             inner[i].getType() == arguments[i].getType();
    });
  };
  if (matches(getOperands(), arguments) && matches(getResults(), yielded)) return success();
  return emitOpError() << "must keep the types that it carries, and stack along " << getDimAttr();
}

/// Drops stacks that are repeated or that the body does not read, and stacked results that nothing
/// uses.
LogicalResult ScanOp::canonicalize(ScanOp op, PatternRewriter& rewriter) {
  const unsigned carried = op.getNumCarried();
  bool changed = false;
  DenseMap<Value, Value> slices;
  for (unsigned i = op.getNumOperands(); i-- > carried;) {
    const Value own = op.getBody()->getArgument(i);
    if (!own.use_empty()) {
      const auto [kept, isNew] = slices.try_emplace(op.getOperand(i), own);
      if (isNew) continue;
      rewriter.replaceAllUsesWith(own, kept->second);
    }
    rewriter.modifyOpInPlace(op, [&] {
      op.getStacksMutable().erase(i - carried);
      op.getBody()->eraseArgument(i);
    });
    changed = true;
  }

  BitVector unused(op.getNumResults());
  SmallVector<Value> kept;
  for (const OpResult result : op->getResults()) {
    unused[result.getResultNumber()] = result.getResultNumber() >= carried && result.use_empty();
    if (!unused[result.getResultNumber()]) kept.push_back(result);
  }
  if (unused.none()) return success(changed);
  rewriter.modifyOpInPlace(op.getYield(), [&] { op.getYield()->eraseOperands(unused); });
  rewriter.replaceAllUsesWith(kept, rebuild(rewriter, op).getResults());
  rewriter.eraseOp(op);
  return success();
}

ShardingRule ScanOp::getShardingRule() {
  return {.factors = {getDimension()}, .whole = canBePipeline() ? Dims() : Dims{getDimension()}};
}

void ScanOp::excludePadding(Padding& padding) {
  const Dimension dim = getDimension();
  if (!padding.stacks.contains(dim.name) || !canBePipeline()) {
    padding.refuse(*this, dim,
                   getKind() == LoopKind::layers ? "a stack would run its padding as layers"
                                                 : "a scan runs along it");
  } else if (padding.pads(dim)) {
    setUnpadded(dim.size);
  }
}

}  // namespace meshc::named
