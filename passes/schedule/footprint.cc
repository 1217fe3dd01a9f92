#include "passes/schedule/footprint.h"

#include "passes/schedule/arena.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

void addTerms(AffineExpr sum, int64_t factor, Footprint& footprint) {
  const auto binary = dyn_cast<AffineBinaryOpExpr>(sum);
  if (const auto constant = dyn_cast<AffineConstantExpr>(sum)) {
    footprint.begin += factor * constant.getValue();
  } else if (sum.getKind() == AffineExprKind::Add) {
    addTerms(binary.getLHS(), factor, footprint);
    addTerms(binary.getRHS(), factor, footprint);
  } else if (sum.getKind() == AffineExprKind::Mul) {
    addTerms(binary.getLHS(), factor * cast<AffineConstantExpr>(binary.getRHS()).getValue(),
             footprint);
  } else {
    footprint.strides[sum] += factor;
  }
}

}  // namespace

PerIndex positionsOf(Operation* loop) {
  if (auto scan = dyn_cast<ScanOp>(loop)) {
    return {{indexOf(scan), scan.getDimension().size}, {indexOf(scan) % 2, 2}};
  }
  auto task = cast<spmd::TaskOp>(loop);
  PerIndex positions;
  for (const unsigned i : llvm::seq(task.getNumOperands())) {
    const AffineExpr index = indexOf(task, task.getIndex(i));
    if (index && !positions.contains(index)) positions[index] = task.getNumParts(task.getIndex(i));
  }
  return positions;
}

Footprint Footprint::of(Value value) {
  Footprint footprint{};
  addTerms(placeOf(value), 1, footprint);
  footprint.end = footprint.begin + typeOf(value).getBytes();
  return footprint;
}

Footprint Footprint::of(VariableOp variable) {
  const int64_t offset = variable.getOffsetAttr().getInt();
  return {offset, offset + variable.getType().getBytes()};
}

Footprint Footprint::part(AffineExpr index, int64_t bytes) const {
  Footprint result{begin, begin + bytes, strides};
  if (index) result.strides[index] += bytes;
  return result;
}

Footprint Footprint::at(AffineExpr index, int64_t position) const {
  const int64_t distance = strides.lookup(index) * position;
  Footprint result{begin + distance, end + distance, strides};
  result.strides.erase(index);
  return result;
}

Footprint Footprint::across(const PerIndex& positions) const {
  Footprint result = *this;
  for (const auto& [index, count] : positions) {
    const int64_t distance = strides.lookup(index) * (count - 1);
    (distance < 0 ? result.begin : result.end) += distance;
    result.strides.erase(index);
  }
  return result;
}

}  // namespace meshc
