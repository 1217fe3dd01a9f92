#include "passes/common/mirrored_order.h"

#include "ir/named/ops.h"

using namespace meshc::named;

namespace meshc {

Expr MirroredOrder::earlyStart(Expr device) const { return device * early; }

Expr MirroredOrder::lateStart(Expr device) const { return size - late - device * late; }

Expr MirroredOrder::positionAt(Expr slot) const {
  const Expr device = apply<FloorDivOp>(slot, slot.literal(share));
  const Expr offset = slot - device * share;
  return offset + select(compare(Comparison::lt, offset, early), earlyStart(device),
                         lateStart(device) + -early);
}

Expr MirroredOrder::slotOf(Expr position) const {
  const Expr ifEarly = apply<FloorDivOp>(position, position.literal(early));
  const Expr ifLate = apply<FloorDivOp>(size - 1 - position, position.literal(late));
  return position + select(compare(Comparison::lt, position, ways * early), ifEarly * late,
                           ifLate * share + early - lateStart(ifLate));
}

}  // namespace meshc
