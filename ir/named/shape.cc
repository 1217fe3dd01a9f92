#include "ir/named/halo.h"
#include "ir/named/ops.h"
#include "ir/named/padding.h"
#include "ir/named/reshard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace meshc::named {
namespace {

/// `part` lies in `whole` from `start` on along `dim`, and is otherwise alike.
LogicalResult verifyWindow(Operation* op, Value part, Value whole, StringAttr dim, int64_t start) {
  const Dimension* window = lookUp(dimsOf(part), dim);
  if (window == nullptr || resized(whole, *window) != part.getType()) {
    return op->emitOpError() << "needs tensors that differ only in the size of " << dim;
  }
  if (start < 0 || start + window->size > sizeAlong(whole, dim)) {
    return op->emitOpError() << "reaches past the end of " << dim;
  }
  return success();
}

ShardingRule wholeAlong(Operation* op, StringAttr dim) {
  ShardingRule rule{.factors = Dims(dimsOf(op->getResult(0)))};
  for (const Value operand : op->getOperands()) rule.whole.push_back(*lookUp(dimsOf(operand), dim));
  rule.whole.push_back(*lookUp(rule.factors, dim));
  return rule;
}

/// Of a slice or a pad, whose result's entry i is the operand's entry i - `padding`. One position
/// cannot be split.
ShardingRule movedAlong(Operation* op, StringAttr dim, int64_t padding) {
  ShardingRule rule{.factors = Dims(dimsOf(op->getResult(0)))};
  const Dimension read = *lookUp(dimsOf(op->getOperand(0)), dim),
                  written = *lookUp(rule.factors, dim);
  if (std::min(read.size, written.size) == 1) return wholeAlong(op, dim);
  rule.add({.read = read, .written = written, .padding = padding});
  return rule;
}

SmallVector<Value> buildLocalMove(LocalBuilder& b, Operation* op, ValueRange operands) {
  const ShardingRule rule = cast<Shardable>(op).getShardingRule();
  if (rule.windows.empty() || !b.isSplit(rule.windows[0].read))
    return buildLocalByRule(b, op, operands);
  // Padding may have made both sides one size, and the op then starts at 0.
  if (rule.windows[0].read == rule.windows[0].written) return operands;
  return {Halo(b, rule.windows).around(operands[0]).entries};
}

/// Whether `part` still lies within `whole` from `start` on, once both are padded. If it does not,
/// it can start at 0, beside a shift.
bool staysWithin(Padding& padding, Operation* op, Dimension part, Dimension whole, int64_t start) {
  if (start + padding.paddedSize(part) <= padding.paddedSize(whole)) return true;
  if (padding.paddedSize(part) <= padding.paddedSize(whole)) return false;
  padding.refuse(op, part, "it would outgrow the tensor that it is a part of");
  return true;
}

}  // namespace

LogicalResult ReshapeOp::verify() {
  if (typeOf(getX()).getNumElements() == getType().getNumElements()) return success();
  return emitOpError("must keep the number of elements");
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getX().getType() == getType()) return getX();
  auto inner = getX().getDefiningOp<ReshapeOp>();
  if (!inner) return {};
  getXMutable().assign(inner.getX());
  return getResult();
}

SmallVector<std::pair<Dimension, Dimension>> ReshapeOp::getRenamedDims() {
  SmallVector<std::pair<Dimension, Dimension>> pairs;
  const DimsRef from = dimsOf(getX()), to = dimsOf(getResult());
  size_t next = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    const size_t namesake = std::ranges::find(to, from[i]) - to.begin();
    auto matches = [&](size_t j) {
      return j >= next && j < to.size() && to[j].size == from[i].size &&
             numElements(to.take_front(j)) == numElements(from.take_front(i));
    };
    // Only dimensions of size 1 have several matches.
    size_t j = matches(namesake) ? namesake : next;
    while (j < to.size() &&
           (!matches(j) || (to[j].size == 1 && j != namesake && llvm::is_contained(from, to[j])))) {
      ++j;
    }
    if (j == to.size()) continue;
    pairs.emplace_back(from[i], to[j]);
    next = j + 1;
  }
  return pairs;
}

Value ReshapeOp::derivative(unsigned, Expr g) { return reshape(g, dimsOf(getX())); }

ShardingRule ReshapeOp::getShardingRule() { return {}; }

SmallVector<Value> ReshapeOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return {buildLocalReshape(b, operands[0], dimsOf(getX()), dimsOf(getResult()))};
}

void ReshapeOp::excludePadding(Padding& padding) {
  Dims from(dimsOf(getX())), to(dimsOf(getResult()));
  for (const auto& [before, after] : getRenamedDims()) {
    llvm::erase(from, before);
    llvm::erase(to, after);
  }
  padding.refuse(*this, join(from, to), "a reshape merges or divides it");
}

LogicalResult SliceOp::verify() {
  return verifyWindow(*this, getResult(), getX(), getDimAttr(), getStart());
}

ShardingRule SliceOp::getShardingRule() {
  return movedAlong(*this, getDimAttr(), -getStartAttr().getInt());
}

SmallVector<Value> SliceOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalMove(b, *this, operands);
}

void SliceOp::excludePadding(Padding& padding) {
  const ShardingRule rule = getShardingRule();
  if (rule.windows.empty()) return excludePaddingByRule(padding, *this);
  if (staysWithin(padding, *this, rule.windows[0].written, rule.windows[0].read, getStart()))
    return;
  Builder b(*this);
  getXMutable().assign(ShiftOp::create(b, getX().getType(), getX(), getDim(), -getStart(), false));
  setStart(0);
}

Value SliceOp::derivative(unsigned, Expr g) {
  return pad(g, *lookUp(dimsOf(getX()), getDimAttr()), getStart());
}

LogicalResult PadOp::verify() {
  return verifyWindow(*this, getX(), getResult(), getDimAttr(), getStart());
}

ShardingRule PadOp::getShardingRule() { return movedAlong(*this, getDimAttr(), getStart()); }

SmallVector<Value> PadOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  return buildLocalMove(b, *this, operands);
}

void PadOp::excludePadding(Padding& padding) {
  const ShardingRule rule = getShardingRule();
  if (rule.windows.empty()) return excludePaddingByRule(padding, *this);
  padding.fill(getXMutable(), rule.windows[0].read, 0);
  if (staysWithin(padding, *this, rule.windows[0].read, rule.windows[0].written, getStart()))
    return;
  Builder b(*this);
  b.setInsertionPointAfter(*this);
  auto shift = ShiftOp::create(b, getType(), getResult(), getDim(), getStart(), false);
  getResult().replaceAllUsesExcept(shift, shift);
  setStart(0);
}

Value PadOp::derivative(unsigned, Expr g) {
  return slice(g, getDimAttr(), getStart(), sizeAlong(getX(), getDimAttr()));
}

bool PadOp::readsElsewhere(unsigned) { return true; }

Value PadOp::buildElement(ElementBuilder& b) {
  return b.elementAt(getX(), getDimAttr(), b.position(getDimAttr()), getStart());
}

LogicalResult ConcatOp::verify() {
  int64_t start = 0;
  for (const Value part : getParts()) {
    if (failed(verifyWindow(*this, part, getResult(), getDimAttr(), start))) return failure();
    start += sizeAlong(part, getDimAttr());
  }
  if (start > 0 && start == sizeAlong(getResult(), getDimAttr())) return success();
  return emitOpError("needs parts that fill the result");
}

ShardingRule ConcatOp::getShardingRule() { return wholeAlong(*this, getDimAttr()); }

Value ConcatOp::derivative(unsigned operand, Expr g) {
  int64_t start = 0;
  for (const Value part : getParts().take_front(operand)) start += sizeAlong(part, getDimAttr());
  return slice(g, getDimAttr(), start, sizeAlong(getOperand(operand), getDimAttr()));
}

bool ConcatOp::readsElsewhere(unsigned) { return true; }

Value ConcatOp::buildElement(ElementBuilder& b) {
  const Value position = b.position(getDimAttr());
  Value result;
  int64_t start = 0;
  for (const Value part : getParts()) {
    Value element = b.elementAt(part, getDimAttr(), position, start);
    if (result) {
      const Value earlier = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, position,
                                                  arith::ConstantIndexOp::create(b, start));
      element = arith::SelectOp::create(b, earlier, result, element);
    }
    result = element;
    start += sizeAlong(part, getDimAttr());
  }
  return result;
}

LogicalResult ShiftOp::verify() {
  return verifyWindow(*this, getX(), getResult(), getDimAttr(), 0);
}

Value ShiftOp::derivative(unsigned, Expr g) {
  return ShiftOp::create(*g.b, getType(), g.value, getDim(), -getOffset(), getWrap());
}

ShardingRule ShiftOp::getShardingRule() {
  return {.factors = Dims(dimsOf(getX())), .ordered = {*lookUp(dimsOf(getX()), getDimAttr())}};
}

void ShiftOp::excludePadding(Padding& padding) {
  const Dimension dim = *lookUp(dimsOf(getX()), getDimAttr());
  if (getWrap()) padding.refuse(*this, dim, "a roll wraps around it");
  padding.fill(getXMutable(), dim, 0);
}

/// A slice of the rotated tensor is the end of one device's slice and the start of the next one's.
SmallVector<Value> ShiftOp::buildLocal(LocalBuilder& b, ValueRange operands) {
  const Dimension dim = *lookUp(dimsOf(getX()), getDimAttr());
  if (b.isIntermediate && !b.isSplit(dim)) return buildLocalByRule(b, *this, operands);
  const int64_t offset = getOffsetAttr().getInt(), size = b.localDim(dim).size;
  const int64_t rotation = llvm::mod(offset, dim.size), spill = rotation % size;
  auto receive = [&](int64_t start, int64_t count, int64_t hops) -> Value {
    const Expr part = slice(b(operands[0]), dim.name, start, count);
    hops %= dim.size / size;
    if (hops == 0) return part;
    return b.permute(part, b.axesOf(dim), hops, /*transpose=*/false);
  };
  Expr result = b(receive(0, size - spill, rotation / size));
  if (spill != 0) {
    const Value spilled = receive(size - spill, spill, rotation / size + 1);
    result = b(ConcatOp::create(b, operands[0].getType(), ValueRange{spilled, result}, getDim()));
  }
  if (getWrap()) return {result};
  const Expr inside = offset >= 0 ? compare(Comparison::ge, b.positions(dim), offset)
                                  : compare(Comparison::lt, b.positions(dim), dim.size + offset);
  return {select(inside, result, 0)};
}

}  // namespace meshc::named
